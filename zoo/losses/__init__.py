"""Losses as pure functions, with one value per example."""

from zoo.losses.ctc import ctc_loss
from zoo.losses.lattice import Lattice, log_total

__all__ = ["Lattice", "ctc_loss", "log_total"]
