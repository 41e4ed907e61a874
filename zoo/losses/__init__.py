"""Losses as pure functions, with one value per example."""

from zoo.losses.cross_entropy import cross_entropy
from zoo.losses.ctc import ctc_loss
from zoo.losses.lattice import Lattice, best_path, log_total

__all__ = ["Lattice", "best_path", "cross_entropy", "ctc_loss", "log_total"]
