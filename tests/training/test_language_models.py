import gzip
import shutil

import jax
import numpy as np
import pytest

import zoo
from tests.helpers import TINY, digit_rows, logged, write_jsonl
from tests.lm.test_neural import randomized
from zoo import ZooError
from zoo.inference.loading import read_model
from zoo.inference.neural_lms import read_lm_bundle, read_neural_lm
from zoo.storage.bundle import Bundle
from zoo.storage.exports import write_export
from zoo.training import dry_run, estimate, read_config
from zoo.training.run import sources_of
from zoo.training.setup import Setup
from zoo.training.stages import run_stages
from zoo.training.step import initial_state
from zoo.training.text_setup import TextSetup
from zoo.training.text_stages import run_text_stages
from zoo.training.trainable import trainable
from zoo.training.workdir import claim

SENTENCES = ["A b", "a c.", "a c", "b a c"]
BIGRAMS = ["Recipe.steps = 150", "AdamW.warmup_steps = 5", "AdamW.learning_rate = 0.05"]
BIGRAMS += ["ContinuousLm.width = 4", "Batching.buckets = 1", "Monitoring.peak_tflops = 1.0"]
SMALL = ["LstmPredictor.width = 8", "LstmPredictor.layers = 1", "Batching.buckets = 1"]
SPELLER = ["SpeechModel.decoder = @LstmDecoder()", "LstmDecoder.width = 8"]
SPELLER += ["LstmDecoder.attention = @DotProductAttention()", "SpeechModel.ctc = None"]
SPELLER += ["SpeechModel.encoder = @TdnnEncoder()", "TdnnEncoder.dilations = (1,)"]
SPELLER += ["SpeechModel.subsampling = @FrameStacking()", "TdnnEncoder.width = 8"]
SPELLER += ["Supervised.spec_augment = None", "Batching.buckets = 1"]
SPELLER += ["SpeechModel.normalization = 'utterance'"]


def same(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))


def staged(folder, config, data, bindings=(), init=None, stages=run_stages):
    with claim(folder, read_config(config, bindings), sources_of(data), None, init) as run:
        return run, stages(run, False)


@pytest.fixture(scope="module")
def digits_lm(tmp_path_factory, few_digits, tiny_run):
    workdir, bindings = tmp_path_factory.mktemp("lm"), [*SMALL, "Monitoring.peak_tflops = 1.0"]
    zoo.train("lm/lstm", workdir, few_digits, init=tiny_run, steps=2, bindings=bindings)
    return workdir


def test_a_continuous_lm_fits_the_bigram_table_resumes_and_exports(tmp_path):
    (data := tmp_path / "text").mkdir()
    (data / "train.txt.gz").write_bytes(gzip.compress("\n".join(SENTENCES).encode()))
    (data / "dev.txt").write_text("a c\nb a b\nunknown")
    zoo.train("lm/continuous", tmp_path / "run", data, steps=100, bindings=BIGRAMS)
    zoo.train("lm/continuous", tmp_path / "run", bindings=BIGRAMS)
    zoo.export(tmp_path / "run", tmp_path / "export", step=150)
    shutil.rmtree(data)
    lm = read_neural_lm(tmp_path / "export")
    counted = [3 / 4 * 3 / 4 * 1, 1 / 4 * 1 / 2 * 1 / 4 * 1 / 2]
    scores = lm.score(["a c", "b a b"])
    np.testing.assert_allclose(scores, np.log(counted), atol=0.02)
    perplexity = logged(tmp_path / "run", "dev_perplexity")[-1]
    assert perplexity == pytest.approx(np.exp(-scores.sum() / 7), 1e-4)
    assert same(read_lm_bundle(f"{tmp_path / 'run'}@150").variables, lm.variables)
    with pytest.raises(ZooError, match="language model, not a recogniser"):
        zoo.load(tmp_path / "export")
    with pytest.raises(ZooError, match="format zoo"):
        zoo.export(tmp_path / "run", tmp_path / "hf", format="hf")


def test_an_epoch_holds_each_sentence_once_and_no_held_out_one(tmp_path):
    lines = [" ".join(str(number**3)) for number in range(60)]
    (text := tmp_path / "text.txt").write_text("\n".join([*lines, "1 " * 9]))
    bindings = ["Batching.tokens = 40", "Batching.max_tokens = 8", "Batching.buckets = 3"]
    run, _ = staged(tmp_path / "run", "lm/continuous", text, bindings, stages=run_text_stages)
    setup, seen = TextSetup.read(run), []
    for batch, _ in setup.pipeline().read(0, setup.plan.steps_per_epoch):
        assert batch.labels.size <= 40
        rows = zip(batch.labels[batch.real], batch.label_lengths, strict=False)
        seen += [setup.tokenizer.decode(row[:count]) for row, count in rows]
    assert sorted(seen) == sorted(set(lines) - set(lines[19::20])) and len(setup.dev) == 3
    assert list(setup.index.left_out.values()) == [1]
    assert same(setup.pipeline().load(31), TextSetup.read(run).pipeline().load(31))
    assert "Sentences to train on: 58" in str(dry_run("lm/continuous", text))


def test_an_lm_takes_a_recognisers_tokens_and_starts_a_predictor(
    digits_lm, tiny_run, few_digits, tmp_path
):
    lm = read_lm_bundle(str(digits_lm))
    assert lm.tokenizer.stored == read_model(str(tiny_run)).tokenizer.stored
    bindings = [*SMALL, "SpeechModel.transducer = @TransducerHead()", f"Recipe.lm = '{digits_lm}'"]
    bindings += ["TransducerHead.predictor = @LstmPredictor()"]
    bindings += ["SpeechModel.normalization = 'utterance'"]
    run, given = staged(tmp_path / "run", TINY, few_digits, bindings)
    shapes = Setup.read(run).spec.model.shapes()["params"]["transducer"]
    for name in ("embedding", "predictor"):
        assert same(taken := given["params"]["transducer"][name], lm.variables["params"][name])
        assert same(*(jax.tree.map(lambda x: x.shape, tree) for tree in (taken, shapes[name])))
    with pytest.raises(ZooError, match=r"LstmPredictor\.width was 8 and is now 9"):
        staged(tmp_path / "wide", TINY, few_digits, [*bindings, "LstmPredictor.width = 9"])
    (tmp_path / "other").mkdir()
    zoo.text.Bytes().build([]).save(tmp_path / "other")
    with pytest.raises(ZooError, match="other tokens"):
        staged(tmp_path / "other", TINY, few_digits, bindings)


@pytest.mark.slow
@pytest.mark.long
def test_cold_fusion_leaves_its_lm_alone_and_ships_it(digits_lm, tmp_path):
    for split in ("train", "dev"):
        write_jsonl(tmp_path / f"{split}.jsonl", digit_rows("train")[:1])
    lm, bindings = shutil.copytree(digits_lm, tmp_path / "lm"), [*SPELLER]
    bindings += ["Recipe.fusion = @ColdFusion()", "Monitoring.peak_tflops = 1.0"]
    zoo.train(TINY, tmp_path / "run", tmp_path, lm=lm, steps=2, bindings=bindings)
    shutil.rmtree(lm)
    zoo.train(TINY, tmp_path / "run", steps=2, bindings=bindings)  # It recalls --lm.
    zoo.export(tmp_path / "run", tmp_path / "export")
    spec, _, variables, *_ = read_model(str(tmp_path / "export"))
    original = read_lm_bundle(str(digits_lm))
    assert same(variables["params"]["decoder"]["lm"], original.variables["params"])
    assert original.spec.model.predictor.dropout and not spec.model.decoder.lm.predictor.dropout


def test_deep_fusion_starts_as_its_recogniser_and_trains_only_the_gate(
    digits_lm, few_digits, tmp_path
):
    plain = Setup.read(staged(tmp_path / "plain", TINY, few_digits, SPELLER)[0])
    weights = randomized(plain.spec.model.shapes())
    write_export(tmp_path / "base", Bundle(plain.spec, plain.tokenizer, weights))
    bindings = [f"Recipe.lm = '{digits_lm}'"]
    run, given = staged(
        tmp_path / "run", "an4/deep_fusion", few_digits, bindings, tmp_path / "base"
    )
    recipe, model, batch = run.recipe, Setup.read(run).spec.model, plain.pipeline().load(0).batch

    @jax.jit
    def losses(given, weights):
        fused = initial_state(recipe, model, 0, given).variables
        pairs = (model, fused), (plain.spec.model, weights)
        return [recipe.objective(*pair, batch, None, 0).losses["decoder"][0] for pair in pairs]

    np.testing.assert_allclose(*losses(given, weights), 1e-5)
    trained = jax.tree.leaves_with_path(trainable(recipe, model.shapes()["params"]))
    assert {(path[0].key, path[1].key) for path, _ in trained} == {("decoder", "gate")}


def test_mistakes_are_named(tiny_run, digits_lm, few_digits, tmp_path):
    (one := tmp_path / "one.txt").write_text("a b")
    lm = [f"Recipe.lm = '{digits_lm}'"]
    mistakes = {
        "recogniser, not a language model": lambda: read_neural_lm(tiny_run),
        "not a text file": lambda: dry_run("lm/lstm", tmp_path),
        "left for the dev set": lambda: dry_run("lm/continuous", one),
        "go together": lambda: read_config("lm/lstm", ["Recipe.objective = @Supervised()"]),
        "only its gate": lambda: read_config("an4/las", ["Recipe.fusion = @DeepFusion()"]),
        "Name one with --lm": lambda: staged(tmp_path / "a", "an4/cold_fusion", few_digits),
        "attention decoder": lambda: dry_run(
            "an4/deep_fusion", few_digits, init=tiny_run, bindings=lm
        ),
        "or a transducer": lambda: dry_run(TINY, few_digits, bindings=lm),
        "--dry-run alone": lambda: estimate("lm/continuous", 2),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(ZooError, match=message):
            mistake()
