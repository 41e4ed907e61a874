"""Batched searches that run on the device, and the scorers and guides that they consult."""

from zoo.search.beams import Beam
from zoo.search.ctc_prefix import CtcPrefixScorer
from zoo.search.frame_synchronous import ctc_beam_search, ctc_greedy_search
from zoo.search.guides import Guide, Guides, LengthBonus, ScorerGuide, Standing, Verdict
from zoo.search.hotwords import Hotwords, Phrases
from zoo.search.hypotheses import Hypotheses
from zoo.search.label_looping import transducer_greedy_search
from zoo.search.label_synchronous import Sampling, beam_search, greedy_search
from zoo.search.lexicons import Pronounced, Pronunciations, WordList
from zoo.search.scorers import DecoderScorer, LengthLimit, Scorer
from zoo.search.settings import Search
from zoo.search.spelled import Pieces, Spelled
from zoo.search.transducer_beam import Choices, Walker, transducer_beam_search
from zoo.search.transducers import InternalLm, TransducerWalker

__all__ = [
    "Beam",
    "Choices",
    "CtcPrefixScorer",
    "DecoderScorer",
    "Guide",
    "Guides",
    "Hotwords",
    "Hypotheses",
    "InternalLm",
    "LengthBonus",
    "LengthLimit",
    "Phrases",
    "Pieces",
    "Pronounced",
    "Pronunciations",
    "Sampling",
    "Scorer",
    "ScorerGuide",
    "Search",
    "Spelled",
    "Standing",
    "TransducerWalker",
    "Verdict",
    "Walker",
    "WordList",
    "beam_search",
    "ctc_beam_search",
    "ctc_greedy_search",
    "greedy_search",
    "transducer_beam_search",
    "transducer_greedy_search",
]
