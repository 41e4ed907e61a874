"""Batched searches that run on the device, and the scorers that they consult."""

from zoo.search.ctc_prefix import CtcPrefixScorer
from zoo.search.frame_synchronous import ctc_greedy_search
from zoo.search.hypotheses import Hypotheses
from zoo.search.label_looping import transducer_greedy_search
from zoo.search.label_synchronous import Sampling, beam_search, greedy_search
from zoo.search.scorers import DecoderScorer, LengthLimit, Scorer

__all__ = [
    "CtcPrefixScorer",
    "DecoderScorer",
    "Hypotheses",
    "LengthLimit",
    "Sampling",
    "Scorer",
    "beam_search",
    "ctc_greedy_search",
    "greedy_search",
    "transducer_greedy_search",
]
