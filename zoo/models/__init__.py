"""Whole models, and the objectives that train them."""

from zoo.models.lora import LoRA
from zoo.models.objectives import Objective, Outcome, Supervised
from zoo.models.speech_model import SpeechModel, Variables
from zoo.models.whisper import WhisperRules, WhisperTokens

__all__ = [
    "LoRA",
    "Objective",
    "Outcome",
    "SpeechModel",
    "Supervised",
    "Variables",
    "WhisperRules",
    "WhisperTokens",
]
