"""Batched searches that run on the device, and the scorers that they consult."""

from zoo.search.frame_synchronous import ctc_greedy_search
from zoo.search.hypotheses import Hypotheses
from zoo.search.label_synchronous import greedy_search
from zoo.search.scorers import DecoderScorer, Scorer

__all__ = ["DecoderScorer", "Hypotheses", "Scorer", "ctc_greedy_search", "greedy_search"]
