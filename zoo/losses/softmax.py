"""The log probabilities of a few symbols, without writing out those of the whole vocabulary."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

FEW = 4
"""Up to this many symbols, comparing with each is cheaper than a product with their one-hots."""


@jax.custom_vjp
def log_softmax_at(
    logits: Float[Array, "*B V"], symbols: Int[Array, "*#B K"]
) -> Float[Array, "*B K"]:
    """In float32. With many symbols, they must be the same along the last axis of B."""
    return _forward(logits, symbols)[0]


def _forward(logits: Float[Array, "*B V"], symbols: Int[Array, "*#B K"]) -> tuple[Array, tuple]:
    wide = logits.astype(jnp.float32)
    total = jax.nn.logsumexp(wide, -1, keepdims=True)
    return jnp.take_along_axis(wide, symbols, -1, mode="clip") - total, (logits, symbols, total)


def _backward(saved: tuple, cotangent: Float[Array, "*B K"]) -> tuple[Array, None]:
    logits, symbols, total = saved
    chosen = symbols[..., None] == jnp.arange(logits.shape[-1])
    if (count := symbols.shape[-1]) <= FEW:
        own = sum(jnp.where(chosen[..., k, :], cotangent[..., k, None], 0) for k in range(count))
    else:
        own = jnp.matmul(cotangent, chosen.squeeze(-3).astype(jnp.float32), precision="highest")
    shared = jnp.exp(logits - total) * cotangent.sum(-1, keepdims=True)
    return (own - shared).astype(logits.dtype), None


log_softmax_at.defvjp(_forward, _backward)
