"""Fills digital silence, whose features lie far from any that a microphone gives."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

TONE_BLOCKS = 10
LOUDEST_TONE = 0.03
"""As a share of the clip's peak level. A tightly cut clip's quietest stretch is still speech."""


def with_room_tone(
    samples: Float[Array, "B N"], lengths: Int[Array, " B"], block: int
) -> Float[Array, "B N"]:
    """Puts each clip's own quietest stretch, over and over, in its blocks that never change."""

    def fill(row: Float[Array, " N"], length: Int[Array, ""]) -> Float[Array, " N"]:
        count = max(-(-len(row) // block), TONE_BLOCKS)
        blocks = jnp.pad(row, (0, count * block - len(row))).reshape(count, block)
        is_dead, levels = jnp.ptp(blocks, 1) < 2**-16, blocks.std(1)
        is_whole = ~is_dead & (jnp.arange(1, count + 1) * block <= length)
        # A block beside a dead one is partly dead.
        is_whole &= ~jnp.append(is_dead[1:], True) & ~jnp.append(False, is_dead[:-1])
        own = jnp.where(is_whole, levels, jnp.inf)
        stretches = jax.lax.reduce_window(own, 0.0, jax.lax.add, (TONE_BLOCKS,), (1,), "VALID")
        tone = jax.lax.dynamic_slice_in_dim(blocks, stretches.argmin(), TONE_BLOCKS)
        gain = jnp.minimum(LOUDEST_TONE * levels.max() * TONE_BLOCKS / stretches.min(), 1)
        filled = jnp.where(is_dead[:, None], gain * tone[jnp.arange(count) % TONE_BLOCKS], blocks)
        return filled.ravel()[: len(row)]

    return jax.vmap(fill)(samples, lengths)
