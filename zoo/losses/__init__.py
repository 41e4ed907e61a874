"""Losses as pure functions, with one value per example."""

from zoo.losses.cross_entropy import cross_entropy
from zoo.losses.ctc import consistency_loss, ctc_best_path, ctc_loss, ctc_occupancy
from zoo.losses.joint import Joint
from zoo.losses.lattice import Lattice, best_path, best_total, log_total
from zoo.losses.pruning import pruned_rnnt_loss
from zoo.losses.transducer import (
    Topology,
    rna_loss,
    rnnt_loss,
    tdt_loss,
    transducer_best_path,
    transducer_occupancy,
)

__all__ = [
    "Joint",
    "Lattice",
    "Topology",
    "best_path",
    "best_total",
    "consistency_loss",
    "cross_entropy",
    "ctc_best_path",
    "ctc_loss",
    "ctc_occupancy",
    "log_total",
    "pruned_rnnt_loss",
    "rna_loss",
    "rnnt_loss",
    "tdt_loss",
    "transducer_best_path",
    "transducer_occupancy",
]
