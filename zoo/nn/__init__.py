"""The blocks of every model, as plain Flax modules.

Shapes use B for batch, T and U for frames and tokens, S for keys, D for width, H for heads,
E for head size and V for vocabulary. A block computes in the dtype of its input. Dropout is on
exactly when `apply` is given a "dropout" key.
"""

from zoo.nn.attention import Attention, KeysValues
from zoo.nn.branchformer import EBranchformerEncoder
from zoo.nn.conformer import ConformerEncoder, ConformerLayer
from zoo.nn.ctc_head import CtcHead
from zoo.nn.decoder import Decoder
from zoo.nn.encoder import Encoder
from zoo.nn.encoder_lms import EncoderLm, MaskedLm
from zoo.nn.fusion import ColdFusion, DeepFusion, FusedDecoder, Gate
from zoo.nn.kernels import attend
from zoo.nn.language_models import ContinuousLm, LanguageModel, PredictorLm
from zoo.nn.layers import Dropout, FeedForward, Linear
from zoo.nn.lstm import Lstm, LstmEncoder
from zoo.nn.masks import Mask
from zoo.nn.mocha import MonotonicChunkwiseAttention
from zoo.nn.normalization import FeatureNormalization
from zoo.nn.predictors import (
    FeedForwardPredictor,
    LstmPredictor,
    Predictor,
    StatelessPredictor,
    TransformerPredictor,
)
from zoo.nn.speller import LstmDecoder
from zoo.nn.speller_attention import (
    AdditiveAttention,
    DotProductAttention,
    LocationAwareAttention,
    SpellerAttention,
)
from zoo.nn.subsampling import (
    Conv1dSubsampling,
    Conv2dSubsampling,
    FrameStacking,
    SeparableSubsampling,
    Subsampling,
    WaveformSubsampling,
    stack_frames,
)
from zoo.nn.tdnn import TdnnEncoder
from zoo.nn.transducer import RnaHead, TransducerHead
from zoo.nn.transformer import TransformerEncoder, TransformerLayer
from zoo.nn.transformer_decoder import TransformerDecoder
from zoo.padding import valid_frames

__all__ = [
    "AdditiveAttention",
    "Attention",
    "ColdFusion",
    "ConformerEncoder",
    "ConformerLayer",
    "ContinuousLm",
    "Conv1dSubsampling",
    "Conv2dSubsampling",
    "CtcHead",
    "Decoder",
    "DeepFusion",
    "DotProductAttention",
    "Dropout",
    "EBranchformerEncoder",
    "Encoder",
    "EncoderLm",
    "FeatureNormalization",
    "FeedForward",
    "FeedForwardPredictor",
    "FrameStacking",
    "FusedDecoder",
    "Gate",
    "KeysValues",
    "LanguageModel",
    "Linear",
    "LocationAwareAttention",
    "Lstm",
    "LstmDecoder",
    "LstmEncoder",
    "LstmPredictor",
    "Mask",
    "MaskedLm",
    "MonotonicChunkwiseAttention",
    "Predictor",
    "PredictorLm",
    "RnaHead",
    "SeparableSubsampling",
    "SpellerAttention",
    "StatelessPredictor",
    "Subsampling",
    "TdnnEncoder",
    "TransducerHead",
    "TransformerDecoder",
    "TransformerEncoder",
    "TransformerLayer",
    "TransformerPredictor",
    "WaveformSubsampling",
    "attend",
    "stack_frames",
    "valid_frames",
]
