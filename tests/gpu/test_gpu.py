"""Runs on an NVIDIA GPU, with no download: `ZOO_EXTRAS=cuda scripts/test -m gpu`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import zoo
from tests.helpers import DIGITS, HELLO, noise, read_jsonl, relative_error, tiny_model
from tests.pretrained.small import write_checkpoint
from zoo import nn

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(jax.default_backend() != "gpu", reason="there is no GPU"),
]


@pytest.mark.parametrize(
    ("queries", "keys", "causal", "biased"),
    [(96, 96, False, True), (97, 97, False, True), (63, 63, True, False), (7, 150, False, False)],
)
def test_cudnn_is_chosen_and_matches_float32_with_gradients(queries, keys, causal, biased):
    inputs = [noise((3, 4, size, 64), seed) for seed, size in enumerate((queries, keys, keys))]
    inputs.append(noise((3, 4, queries, keys), 3) if biased else None)
    mask = nn.Mask(jnp.array([keys, keys // 3, 0]), causal=causal)
    weights = noise((3, 4, queries, 64), 4) * np.array([1, 1, 0])[:, None, None, None]

    def loss(inputs, kernel):
        output = nn.attend(*inputs[:3], mask, inputs[3], kernel)
        return jnp.sum(output * weights), output[:2]

    run = jax.jit(jax.grad(loss, has_aux=True), static_argnums=1)
    halves = jax.tree.map(lambda x: jnp.asarray(x, jnp.bfloat16), inputs)
    assert "cudnn" in run.lower(halves, "auto").as_text()
    found, expected = jax.tree.leaves(run(halves, "auto")), jax.tree.leaves(run(inputs, "xla"))
    assert max(map(relative_error, found, expected)) < 0.02


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("auto", 0.04)])
def test_the_gpu_agrees_with_the_cpu_whatever_the_padding(dtype, tolerance):
    model = tiny_model(nn.ConformerEncoder(64, 2, 2, 128)).clone(dtype="float32")
    samples, lengths = noise((3, 32_000)), np.array([16_000, 32_000, 0])
    with jax.default_device(jax.devices("cpu")[0]):
        variables = jax.device_get(model.initialize(jax.random.key(0)))
        expected = jax.jit(model.apply)(variables, samples[:1, :16_000], lengths[:1])["ctc"]
    found = jax.jit(model.clone(dtype=dtype).apply)(variables, samples, lengths)["ctc"]
    assert found.devices() == {jax.devices()[0]} and np.isfinite(found).all()
    assert relative_error(found[:1, :25], expected) < tolerance


def test_the_quick_start_learns_and_resumes_in_bfloat16(tmp_path):
    zoo.train("quickstart", tmp_path, DIGITS, steps=700)
    zoo.train("quickstart", tmp_path)
    recognizer = zoo.load(tmp_path)
    assert recognizer.model.compute_dtype == jnp.bfloat16
    assert zoo.evaluation.evaluate(recognizer, DIGITS / "test.jsonl").score.wer < 10
    assert not any(line.get("skipped_steps") for line in read_jsonl(tmp_path / "metrics.jsonl"))


@pytest.mark.parametrize("kind", ["Wav2Vec2ForCTC", "ParakeetForTDT"])
def test_a_checkpoint_runs_and_is_fine_tuned_in_bfloat16(kind, few_digits, tmp_path):
    base = write_checkpoint(tmp_path / "base", kind)
    recognizer, exact = zoo.load(base), zoo.load(base, dtype="float32")
    assert relative_error(recognizer.encode(HELLO), exact.encode(HELLO)) < 0.05
    assert recognizer.transcribe(HELLO).duration > 3
    bindings = ["Batching.buckets = 1", "AdamW.learning_rate = 1e-2", "Recipe.lora = @LoRA()"]
    zoo.train(
        "finetune/new_head", tmp_path / "run", few_digits, init=base, steps=40, bindings=bindings
    )
    losses = [x["loss"] for x in read_jsonl(tmp_path / "run" / "metrics.jsonl") if "loss" in x]
    assert losses[-1] < 0.9 * losses[0]
