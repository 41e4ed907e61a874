"""How many operations a case needs at least, and how many the machine can do."""

from benchmarks.worker import Run, Task


def peak(task: Task) -> Run:
    """A CPU's is measured anew in each round. A known accelerator's is its maker's figure."""
    from zoo.training import flops

    def run() -> float:
        flops._measured_flops.cache_clear()
        return flops.peak_flops()

    return run


def listening(task: Task) -> Run:
    """The products before the search, with no padding but Whisper's own."""
    import functools

    import numpy as np

    from zoo.inference import whisper_programs
    from zoo.inference.batching import pieces_of
    from zoo.inference.loading import read_model
    from zoo.models.decoding import hear
    from zoo.training.flops import forward_flops

    spec = read_model(task["model"]).spec
    program: functools.partial = functools.partial(hear, spec.model)
    shapes = spec.model.shapes()
    if spec.whisper:
        program = functools.partial(whisper_programs.listen, spec.model, spec.whisper)
    sizes = 16_000 * np.array([2, 10, 30])
    counts = [forward_flops(program, shapes, np.zeros((1, n), np.float32), n[None]) for n in sizes]
    lengths = [len(piece) for path in task["audio"] for piece in pieces_of(path, spec)]
    return lambda: np.polynomial.Polynomial.fit(sizes, counts, 2)(np.array(lengths)).sum()


def training(task: Task) -> Run:
    from benchmarks.conformer import RATE, TOKENS_PER_SECOND, recipe_of
    from zoo.data.plan import Shape
    from zoo.training.flops import model_flops

    recipe, model = recipe_of(task)
    shape = Shape(task["rows"], task["seconds"] * RATE, task["seconds"] * TOKENS_PER_SECOND)
    return lambda: task["steps"] * model_flops(recipe, model, model.shapes(), shape)
