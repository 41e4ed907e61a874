"""Isolated words by dynamic time warping against templates (Sakoe and Chiba, 1978)."""

from typing import Annotated

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from zoo.classical.heads import ClassicalHead
from zoo.components import Fraction, Range, Size, component
from zoo.losses.lattice import NEVER, Lattice, best_total, only
from zoo.padding import valid_frames
from zoo.runtime import Tensor, on_cpu
from zoo.search import Hypotheses

CACHED_CELLS = 1 << 17
"""A CPU takes as many templates at a time as keep this many cells in its cache."""
RIDGE = 0.01
"""Keeps the discriminants finite, with as little as one clip for each text."""
SHARPNESS = 30
"""Turns relative distances into a confidence."""


def dtw_distances(
    query: Float[Array, "T F"],
    templates: Float[Array, "N U F"],
    lengths: Int[Array, " N"] | None = None,
    band: float | None = None,
    query_length: Int[Array, ""] | None = None,
) -> Float[Array, " N"]:
    """The least sum of Euclidean distances along a path through each pair's frames.

    A path moves on in the query, in the template, or in both. It stays nearer to the diagonal than
    `band` times the shorter length, beyond what the lengths differ by. With no path, it is inf.
    """
    (frames, _), (count, size, _) = query.shape, templates.shape
    lengths = jnp.full(count, size) if lengths is None else lengths
    length = frames if query_length is None else query_length
    diagonals, state = frames + size - 1, jnp.arange(size)
    lag = 2 * state - jnp.arange(diagonals)[:, None]

    def one(template: Float[Array, "U F"], own: Int[Array, ""]) -> Float[Array, ""]:
        products = jnp.dot(template, query.T, precision="highest")
        squares = jnp.sum(template**2, 1)[:, None] + jnp.sum(query**2, 1) - 2 * products
        # Rows of T + U, read as rows of T + U - 1, shift row u by u: a column is then a diagonal.
        padded = jnp.pad(
            -jnp.sqrt(jnp.maximum(squares, 0)), ((0, 0), (0, size)), constant_values=NEVER
        )
        scores = padded.ravel()[: size * diagonals].reshape(size, diagonals).T
        if band is not None:
            radius = jnp.round(band * jnp.minimum(length, own))
            inside = (lag < radius + jnp.maximum(own - length, 0)) & (
                -lag < radius + jnp.maximum(length - own, 0)
            )
            scores = jnp.where(inside, scores, NEVER)
        ends = only(state == 0)[None], only(state == own - 1)[None]
        lattice = Lattice(jnp.zeros((3, 1, size)), *ends, spans=((1, 0), (1, 1), (2, 1)))
        return -best_total(scores[:, None], (length + own - 1)[None], lattice)[0]

    together = min(max(CACHED_CELLS // (diagonals * size), 1), count) if on_cpu() else count
    spare = -count % together
    padded = jnp.pad(templates, ((0, spare), (0, 0), (0, 0))), jnp.pad(lengths, (0, spare))
    return jax.lax.map(lambda x: one(*x), padded, batch_size=together)[:count]


def discriminants(
    patterns: Float[np.ndarray, "N U F"], classes: Int[np.ndarray, " N"]
) -> tuple[Float[np.ndarray, " F"], Float[np.ndarray, "F F"]]:
    """A centre and a basis that play down how clips of one text differ, as speakers do (LDA)."""
    from scipy.linalg import eigh

    size, centre = patterns.shape[2], patterns.mean((0, 1))
    means = np.zeros((classes.max() + 1, *patterns.shape[1:]))
    np.add.at(means, classes, patterns / np.bincount(classes)[classes, None, None])
    between, within = (
        np.cov(x.reshape(-1, size).T, bias=True) + RIDGE * np.eye(size)
        for x in (means, patterns - means[classes])
    )
    ratios, axes = eigh(between, within)
    return centre, (axes * ratios**0.25).astype(np.float32)


def projected(
    patterns: Float[Tensor, "*N U F"], centre: Float[Tensor, " F"], basis: Float[Tensor, "F F"]
) -> Float[Array, "*N U F"]:
    """With every frame of length 1, so that no one of them outweighs the rest."""
    x = jnp.dot(patterns - centre, basis, precision="highest")
    return x / (jnp.linalg.norm(x, axis=-1, keepdims=True) + 1e-6)


@component
class Dtw(ClassicalHead):
    """A clip gets the text of the nearest training clip. Training sets the last three sizes."""

    frames: Size = 24
    """Every clip is first stretched evenly to this many."""
    band: Annotated[float, Range("above 0 and at most 1", lambda x: 0 < x <= 1)] = 0.5
    quiet: Fraction = 0.25
    """A clip's edges are cut while they lie in this lowest share of its range of loudness."""
    templates: Size = 1
    tokens: Size = 1
    features: Size = 39

    def setup(self) -> None:
        zeros = nn.initializers.zeros
        self.examples = self.param("examples", zeros, (self.templates, self.frames, self.features))
        self.labels = self.param("labels", zeros, (self.templates, self.tokens))
        """Filled out with -1."""
        self.centre = self.table("centre", (self.features,))
        self.basis = self.table("basis", (self.features, self.features))

    @nn.nowrap
    def pattern(
        self, observed: Float[Array, "T F"], length: Int[Array, ""]
    ) -> tuple[Float[Array, "U F"], Int[Array, " 2"]]:
        """A clip as it is compared, and the frames that it is made from. Feature 0 is loudness."""
        is_valid, time = valid_frames(length[None], len(observed))[0], jnp.arange(len(observed))
        low, high = (
            extreme(observed[:, 0], where=is_valid, initial=x)
            for extreme, x in ((jnp.min, jnp.inf), (jnp.max, -jnp.inf))
        )
        is_loud = is_valid & (observed[:, 0] >= low + self.quiet * (high - low))
        start, end = is_loud.argmax(), jnp.max(time + 1, where=is_loud, initial=1)
        # Each new frame is the mean of the stretch of time that it covers.
        edges = jnp.linspace(start, end, self.frames + 1)[:, None]
        shares = jnp.clip(jnp.minimum(edges[1:], time + 1) - jnp.maximum(edges[:-1], time), 0)
        pattern = jnp.dot(shares / shares.sum(1, keepdims=True), observed, precision="highest")
        return pattern.at[:, 0].add(-pattern[:, 0].max()), jnp.stack([start, end])

    def search(self, states: Float[Array, "B T D"], lengths: Int[Array, " B"]) -> Hypotheses:
        examples, labels = self.examples, jnp.round(self.labels).astype(int)
        centre, basis = self.centre, self.basis

        def one(observed: Float[Array, "T F"], length: Int[Array, ""]) -> Hypotheses:
            pattern, (start, end) = self.pattern(observed, length)
            pattern = projected(pattern, centre, basis)
            distances = dtw_distances(pattern, examples, band=max(self.band, 1 / self.frames))
            tokens, nearest = labels[distances.argmin()], distances.min()
            rival = jnp.min(distances, where=(labels != tokens).any(1), initial=jnp.inf)
            score = jax.nn.log_sigmoid(SHARPNESS * (1 - (nearest + 1e-6) / (rival + 1e-6)))
            count = jnp.sum(tokens >= 0) * (length > 0)
            places = jnp.arange(self.tokens)[:, None] + jnp.arange(2)
            frames = start + places * (end - start) // jnp.maximum(count, 1)
            return Hypotheses(tokens, count, -nearest, jnp.full(self.tokens, score), frames)

        return jax.lax.map(lambda row: one(*row), (self.observe(states), lengths))
