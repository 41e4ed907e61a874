import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.pallas import tpu
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

from tests.helpers import noise
from zoo.nn import Mask, attend

LENGTHS = np.array([9, 4])
MASKS = {
    "none": (Mask(), lambda row, t, s: True),
    "lengths": (Mask(LENGTHS), lambda row, t, s: s < LENGTHS[row]),
    "causal": (Mask(causal=True), lambda row, t, s: s <= t),
    "window": (Mask(window=(2, 1)), lambda row, t, s: -2 <= s - t <= 1),
    "chunk": (Mask(chunk=4), lambda row, t, s: s < (t // 4 + 1) * 4),
    "cached": (Mask(start=LENGTHS - 4, causal=True), lambda row, t, s: s <= t + LENGTHS[row] - 4),
}


@pytest.mark.parametrize("kernel", ["xla", "xla_by_head"])
@pytest.mark.parametrize("name", MASKS)
def test_attention_equals_a_plain_loop(kernel, name):
    mask, sees = MASKS[name]
    query, key, value = (noise((2, 3, 9, 8), seed) for seed in range(3))
    bias, expected = noise((2, 3, 9, 9), 3), np.zeros_like(query)
    for row, head, t in np.ndindex(2, 3, 9):
        seen = [s for s in range(9) if sees(row, t, s)]
        weights = np.exp(
            key[row, head, seen] @ query[row, head, t] / 8**0.5 + bias[row, head, t, seen]
        )
        expected[row, head, t] = weights @ value[row, head, seen] / weights.sum()
    np.testing.assert_allclose(attend(query, key, value, mask, bias, kernel), expected, atol=1e-5)


@pytest.mark.parametrize(("causal", "biased"), [(False, True), (True, False)])
def test_the_tpu_kernel_matches_xla_in_the_interpreter(causal, biased):
    inputs = [noise((2, 1, 130, 16), seed) for seed in range(3)]
    inputs.append(noise((2, 1, 130, 130), 3) if biased else None)

    def loss(inputs, kernel):
        output = attend(*inputs[:3], Mask(jnp.array([130, 40]), causal=causal), inputs[3], kernel)
        return jnp.sum(output * noise(output.shape, 4)), output

    run = jax.jit(jax.grad(loss, has_aux=True), static_argnums=1)
    with jax.default_device(jax.devices("cpu")[0]), tpu.force_tpu_interpret_mode():
        found, expected = (jax.tree.leaves(run(inputs, kernel)) for kernel in ("flash", "xla"))
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4)


def test_the_tpu_kernel_lowers_for_a_mesh_of_tpus():
    mesh = AbstractMesh((2, 2, 2), ("data", "fsdp", "tensor"), (AxisType.Auto,) * 3)
    rows = NamedSharding(mesh, PartitionSpec(("data", "fsdp")))
    x = jax.ShapeDtypeStruct((8, 4, 300, 64), jnp.bfloat16, sharding=rows)
    step = jax.grad(lambda x: attend(x, x, x, Mask(), kernel="flash").astype(jnp.float32).sum())
    with jax.sharding.use_abstract_mesh(mesh):
        exported = jax.export.export(jax.jit(step), platforms=["tpu"])(x)
    assert "tpu_custom_call" in exported.mlir_module() and exported.nr_devices == 8
