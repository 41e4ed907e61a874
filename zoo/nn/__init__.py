"""The blocks of every model, as plain Flax modules.

Shapes use B for batch, T and U for frames and tokens, S for keys, D for width, H for heads,
E for head size and V for vocabulary. A block computes in the dtype of its input. Dropout is on
exactly when `apply` is given a "dropout" key.
"""

from zoo.nn.attention import Attention, KeysValues
from zoo.nn.conformer import ConformerEncoder, ConformerLayer
from zoo.nn.ctc_head import CtcHead
from zoo.nn.decoder import TransformerDecoder
from zoo.nn.encoder import Encoder
from zoo.nn.kernels import attend
from zoo.nn.layers import Dropout, FeedForward, Linear
from zoo.nn.masks import Mask
from zoo.nn.normalization import FeatureNormalization
from zoo.nn.subsampling import (
    Conv1dSubsampling,
    Conv2dSubsampling,
    FrameStacking,
    SeparableSubsampling,
    Subsampling,
    WaveformSubsampling,
    stack_frames,
)
from zoo.nn.transducer import LstmPredictor, TransducerHead
from zoo.nn.transformer import TransformerEncoder, TransformerLayer
from zoo.padding import valid_frames

__all__ = [
    "Attention",
    "ConformerEncoder",
    "ConformerLayer",
    "Conv1dSubsampling",
    "Conv2dSubsampling",
    "CtcHead",
    "Dropout",
    "Encoder",
    "FeatureNormalization",
    "FeedForward",
    "FrameStacking",
    "KeysValues",
    "Linear",
    "LstmPredictor",
    "Mask",
    "SeparableSubsampling",
    "Subsampling",
    "TransducerHead",
    "TransformerDecoder",
    "TransformerEncoder",
    "TransformerLayer",
    "WaveformSubsampling",
    "attend",
    "stack_frames",
    "valid_frames",
]
