"""Whole models, and the objectives that train them."""

from zoo.models.best_rq import BestRq
from zoo.models.chunking import Streaming
from zoo.models.contrastive import Wav2Vec2
from zoo.models.head import Head, Targets
from zoo.models.hubert import Hubert
from zoo.models.lora import LoRA
from zoo.models.masked_prediction import PretrainingHead
from zoo.models.neural_transducer import NeuralTransducer
from zoo.models.next_token import NextToken
from zoo.models.objectives import Model, Objective
from zoo.models.outcome import Outcome
from zoo.models.self_supervised import SelfSupervised
from zoo.models.speech_model import SpeechModel, Variables
from zoo.models.supervised import ScheduledSampling, Supervised
from zoo.models.whisper import WhisperRules, WhisperTokens

__all__ = [
    "BestRq",
    "Head",
    "Hubert",
    "LoRA",
    "Model",
    "NeuralTransducer",
    "NextToken",
    "Objective",
    "Outcome",
    "PretrainingHead",
    "ScheduledSampling",
    "SelfSupervised",
    "SpeechModel",
    "Streaming",
    "Supervised",
    "Targets",
    "Variables",
    "Wav2Vec2",
    "WhisperRules",
    "WhisperTokens",
]
