"""Runs in a peer's environment: replaces the inputs in an .npz file by a loss and its gradient."""

import sys

import numpy as np
import torch

kind, path = sys.argv[1:]
arrays = {name: torch.tensor(x) for name, x in np.load(path).items()}
logits = arrays["logits"].requires_grad_()
inputs = [arrays[name].int() for name in ("labels", "lengths", "counts")]
if kind == "ctc":
    scores = logits.log_softmax(-1).transpose(0, 1)
    loss = torch.nn.functional.ctc_loss(scores, *inputs, reduction="none")
elif kind == "rnnt":
    try:
        from torchaudio.functional import rnnt_loss
    except OSError:
        if torch.version.cuda is None:
            sys.exit(77)
        raise

    loss = rnnt_loss(logits, *inputs, blank=0, reduction="none")
else:
    from transformers.loss.loss_tdt import tdt_loss

    inputs = [x.long() for x in inputs]
    loss = tdt_loss(logits[..., :-4], logits[..., -4:], *inputs, 0, [0, 1, 2, 4], reduction="none")
loss.sum().backward()
np.savez(path, loss=loss.detach(), gradient=logits.grad)
