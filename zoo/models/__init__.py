"""Whole models, and the objectives that train them."""

from zoo.models.head import Head, Targets
from zoo.models.lora import LoRA
from zoo.models.neural_transducer import NeuralTransducer
from zoo.models.objectives import Objective, Outcome
from zoo.models.speech_model import SpeechModel, Variables
from zoo.models.supervised import ScheduledSampling, Supervised
from zoo.models.whisper import WhisperRules, WhisperTokens

__all__ = [
    "Head",
    "LoRA",
    "NeuralTransducer",
    "Objective",
    "Outcome",
    "ScheduledSampling",
    "SpeechModel",
    "Supervised",
    "Targets",
    "Variables",
    "WhisperRules",
    "WhisperTokens",
]
