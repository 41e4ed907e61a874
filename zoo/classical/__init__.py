"""DTW, GMM-HMMs, and the hybrids of an HMM with a network. Each is the head of a SpeechModel."""

from zoo.classical.dtw import Dtw, dtw_distances
from zoo.classical.em import Parameters, Statistics, expectations, maximized
from zoo.classical.graphs import Graph
from zoo.classical.heads import ClassicalHead, DnnHmm, GmmHmm, Hmm, TandemHmm
from zoo.classical.mixtures import Mixtures
from zoo.classical.objectives import Em, Templates
from zoo.classical.plain import NoEncoder, NoSubsampling
from zoo.classical.tying import Triphones

__all__ = [
    "ClassicalHead",
    "DnnHmm",
    "Dtw",
    "Em",
    "GmmHmm",
    "Graph",
    "Hmm",
    "Mixtures",
    "NoEncoder",
    "NoSubsampling",
    "Parameters",
    "Statistics",
    "TandemHmm",
    "Templates",
    "Triphones",
    "dtw_distances",
    "expectations",
    "maximized",
]
