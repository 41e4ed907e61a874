from .config import read_config as read_config
from .optimizer import AdamW as AdamW
from .recipe import Monitoring as Monitoring
from .recipe import Pretrained as Pretrained
from .recipe import Recipe as Recipe
from .run import train as train
from .shipped import shipped_configs as shipped_configs
