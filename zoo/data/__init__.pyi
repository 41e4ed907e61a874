from .batch import Batch as Batch
from .corpora import CORPORA as CORPORA
from .corpora import prepare as prepare
from .manifests import Utterance as Utterance
from .manifests import read_manifest as read_manifest
from .manifests import write_manifest as write_manifest
from .plan import Batching as Batching
from .transcripts import read_transcripts as read_transcripts
