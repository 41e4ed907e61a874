"""Contenders for a loss and its gradient. For a transducer, that includes the joint network."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.worker import Run, Task


def _inputs(task: Task) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The arrays to differentiate; and the lengths, labels and label lengths. The blank is 0."""
    rows, frames, count, symbols, width = task["shape"]
    random = np.random.default_rng(task["seed"])
    shares = np.ones(rows)
    if task["ragged"]:
        shares[1:] = random.uniform(0.3, 1, rows - 1)
    counts = np.minimum(count, count * shares * random.uniform(0.8, 1.2, rows) ** task["ragged"])
    counts[0] = count
    integers = frames * shares, random.integers(1, symbols, (rows, count)), counts
    arrays = [random.standard_normal((rows, frames, symbols))]
    if width:
        arrays = [random.standard_normal((rows, size, width)) for size in (frames, count + 1)]
        arrays += [random.normal(0, width**-0.5, (width, symbols)), np.zeros(symbols)]
    if task.get("pruned"):
        arrays += [random.normal(0, width**-0.5, (width, symbols)) for _ in range(2)]
    return [x.astype(np.float32) for x in arrays], [x.astype(np.int32) for x in integers]


def _jax_run(loss: Callable[..., Any], task: Task) -> Run:
    import jax

    def total(arrays: list[Any], integers: list[Any]) -> tuple[Any, Any]:
        totals = [x.sum() for x in jax.tree.leaves(loss(arrays, *integers))]
        return sum(totals), totals[0]

    step, inputs = jax.jit(jax.grad(total, has_aux=True)), jax.device_put(_inputs(task))
    return lambda: max(float(jax.block_until_ready(step(*inputs))[1]) for _ in range(task["steps"]))


def _torch_run(loss: Callable[..., Any], task: Task) -> Run:
    import torch

    device = "cuda" if task["gpu"] else "cpu"
    arrays, integers = ([torch.tensor(x, device=device) for x in part] for part in _inputs(task))

    def step() -> float:
        total = loss([x.requires_grad_() for x in arrays], *integers)
        torch.autograd.grad(total, arrays)
        return total.item()

    return lambda: max(step() for _ in range(task["steps"]))


def zoo_transducer(task: Task) -> Run:
    from zoo.losses import Joint, pruned_rnnt_loss, rnnt_loss

    def loss(arrays: list[Any], lengths: Any, labels: Any, counts: Any) -> Any:
        joint, integers = Joint(*arrays[:4]), (lengths, labels, counts)
        if not task.get("pruned"):
            return rnnt_loss(joint, *integers, 0)
        cheap = joint.frames @ arrays[4], joint.predicted @ arrays[5]
        return pruned_rnnt_loss(joint, *cheap, *integers, blank=0)

    return _jax_run(loss, task)


def torchaudio_transducer(task: Task) -> Run:
    import torch
    from torchaudio.functional import rnnt_loss

    def loss(arrays: list[Any], lengths: Any, labels: Any, counts: Any) -> Any:
        frames, predicted, kernel, bias = arrays
        hidden = (frames[:, :, None] + predicted[:, None]).relu_()
        logits = torch.nn.functional.linear(hidden, kernel.T, bias)
        return rnnt_loss(logits, labels, lengths, counts, blank=0, reduction="sum")

    return _torch_run(loss, task)


def zoo_ctc(task: Task) -> Run:
    from zoo.losses import ctc_loss

    return _jax_run(
        lambda x, lengths, labels, counts: ctc_loss(x[0], lengths, labels, counts, 0), task
    )


def optax_ctc(task: Task) -> Run:
    import optax

    def loss(arrays: list[Any], lengths: Any, labels: Any, counts: Any) -> Any:
        silent = np.arange(arrays[0].shape[1]) >= lengths[:, None]
        unused = np.arange(labels.shape[1]) >= counts[:, None]
        return optax.ctc_loss(arrays[0], 1.0 * silent, labels, 1.0 * unused)

    return _jax_run(loss, task)


def torch_ctc(task: Task) -> Run:
    import torch

    def loss(arrays: list[Any], lengths: Any, labels: Any, counts: Any) -> Any:
        scores = arrays[0].log_softmax(-1).transpose(0, 1)
        return torch.nn.functional.ctc_loss(scores, labels, lengths, counts, reduction="sum")

    return _torch_run(loss, task)
