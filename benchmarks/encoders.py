"""A contender for an encoder's forward pass, over the same frames as long or as short inputs."""

from benchmarks.worker import Run, Task


def zoo_forward(task: Task) -> Run:
    import jax
    import numpy as np

    from zoo import nn

    window, frames = task.get("window"), task["frames"]
    encoder = nn.ConformerEncoder(
        layers=4,
        positions="rotary",
        window=window and tuple(window),
        linear_attention=task.get("linear", False),
    )
    x = np.random.default_rng(0).standard_normal((1, frames, encoder.width), np.float32)
    variables = jax.jit(encoder.init)(jax.random.key(0), x[:, :1], None)
    forward = jax.jit(lambda *inputs: encoder.apply(*inputs)[0].std())
    inputs = variables, jax.device_put(x), np.array([frames])
    return lambda: max(float(forward(*inputs)) for _ in range(task["total"] // frames))
