"""Contenders for a whole training step of a Conformer: features to AdamW update."""

from typing import Any

from benchmarks.worker import Run, Task

RATE, VOCABULARY, TOKENS_PER_SECOND = 16_000, 1024, 4


def recipe_of(task: Task) -> tuple[Any, Any]:
    """The recipe, and its model."""
    from zoo import nn
    from zoo.audio import LogMel
    from zoo.models import BestRq, SelfSupervised, SpeechModel
    from zoo.training import Recipe

    encoder = nn.ConformerEncoder(task["width"], task["layers"], task["heads"], 4 * task["width"])
    model = SpeechModel(LogMel(), nn.Conv2dSubsampling(channels=task["channels"]), encoder)
    if task["head"] == "bestrq":
        model = model.clone(pretraining=BestRq())
        return Recipe(model, 100_000, objective=SelfSupervised()), model
    if task["head"] == "transducer":
        predictor = nn.LstmPredictor(task["joint"])
        head = nn.TransducerHead(VOCABULARY, task["joint"], predictor, band=task.get("band"))
        model = model.clone(transducer=head)
    else:
        model = model.clone(ctc=nn.CtcHead(VOCABULARY))
    return Recipe(model, 100_000), model


def zoo_step(task: Task) -> Run:
    import functools

    import jax
    import numpy as np

    from zoo.data import Batch
    from zoo.training.step import initial_state, train_step

    recipe, model = recipe_of(task)
    state = jax.jit(functools.partial(initial_state, recipe, model))(0)
    step = jax.jit(functools.partial(train_step, recipe, model), donate_argnums=0)
    rows, samples, tokens = (
        task["rows"],
        task["seconds"] * RATE,
        task["seconds"] * TOKENS_PER_SECOND,
    )
    generator = np.random.default_rng(0)
    batch = jax.device_put(
        Batch(
            generator.standard_normal((rows, samples), np.float32),
            np.full(rows, samples),
            generator.integers(VOCABULARY, size=(rows, tokens)),
            np.full(rows, tokens),
            np.ones(rows, bool),
            np.zeros((rows, 2), np.uint32),
        )
    )

    batch = jax.tree.map(lambda x: x[None], batch)

    def run() -> float:
        nonlocal state
        for number in range(task["steps"]):
            state, metrics = step(state, batch, number)
        return float(metrics["loss"])

    return run


def torch_step(task: Task) -> Run:
    import torch

    from benchmarks.torch_conformer import BestRqLoss, Conformer, CtcLoss, TransducerLoss

    device = "cuda" if task["gpu"] else "cpu"
    torch.manual_seed(0)
    sizes = (task[name] for name in ("width", "layers", "heads", "channels"))
    encoder, width = Conformer(*sizes), task["width"]
    heads: dict[str, Any] = {
        "conformer": lambda: CtcLoss(VOCABULARY, width),
        "transducer": lambda: TransducerLoss(VOCABULARY, width, task["joint"]),
        "bestrq": lambda: BestRqLoss(width),
    }
    head = heads[task["head"]]()
    model = torch.nn.ModuleList([encoder, head]).to(device)
    if task.get("compile"):
        for layer in encoder.layers:
            layer.compile()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    rows, tokens = task["rows"], task["seconds"] * TOKENS_PER_SECOND
    samples = torch.randn(rows, task["seconds"] * RATE, device=device)
    labels = torch.randint(VOCABULARY, (rows, tokens), device=device)
    lengths = torch.full((rows,), samples.shape[1], device=device)

    def run() -> float:
        for _ in range(task["steps"]):
            with torch.autocast(device, torch.bfloat16, enabled=task["gpu"]):
                features, targets = encoder.features(samples), labels
                if isinstance(head, BestRqLoss):
                    features, targets = head.hide(features)
                loss = head(encoder(features, lengths), targets)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()

    return run
