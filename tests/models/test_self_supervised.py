import jax
import numpy as np
import pytest

import zoo
from tests.helpers import TINY, logged, noise, tiny_model, write_jsonl
from zoo import ZooError, audio, nn
from zoo.data import Batch, read_manifest
from zoo.data.manifests import row_of
from zoo.models import BestRq, Hubert, SelfSupervised, Wav2Vec2
from zoo.models.masked_prediction import Audio
from zoo.storage.checkpoints import choose_steps

HEADS = BestRq(codebooks=2, codes=32), Hubert(clusters=8, width=8), Wav2Vec2(codes=8, width=8)
RAW = nn.WaveformSubsampling((4, 4), (40, 8), (20, 8)), audio.RawWaveform()


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize(
    ("head", "parts"),
    [
        (HEADS[0], [nn.LstmEncoder(8, 2, reductions=(2,))]),
        (HEADS[1], [nn.TransformerEncoder(8, 1, 2, 8), *RAW]),
        (HEADS[2], [nn.TdnnEncoder(8, (1,))]),
    ],
)
def test_only_real_frames_count_and_every_weight_learns(head, parts):
    model = tiny_model(*parts).clone(ctc=None, pretraining=head)
    variables = jax.jit(model.initialize)(jax.random.key(0))
    lengths, real = np.array([32_000, 20_000, 0, 30_000]), np.array([True, True, True, False])

    def loss(variables, samples):
        labels, keys = np.zeros((4, 1), int), np.arange(8, dtype=np.uint32).reshape(4, 2)
        batch = Batch(samples, lengths, labels, labels[:, 0], real, keys)
        outcome = SelfSupervised()(model, variables, batch, jax.random.key(0), 0)
        return sum(total for total, _ in outcome.losses.values()), outcome

    run, samples = jax.jit(jax.value_and_grad(loss, has_aux=True)), noise((4, 32_000))
    (total, outcome), gradient = run(variables, samples)
    samples[1, 20_000:], samples[2:] = 9, 9
    assert float(run(variables, samples)[0][0]) == pytest.approx(float(total), 1e-5)
    assert all(
        np.isfinite(x).all() and x.any() for x in jax.tree.leaves(gradient["params"]["pretraining"])
    )
    assert outcome.codes["codebook"].sum() == outcome.rates["accuracy"][1] * (
        2 if head is HEADS[2] else 1
    )


def test_spans_cover_the_expected_share_and_even_a_short_clip_has_one():
    model, lengths = tiny_model(), np.array([640 * 2000] * 20 + [640 * 12, 0])
    heard = Audio(None, lengths, jax.random.split(jax.random.key(0), 22), 0)
    mask = np.asarray(Wav2Vec2().draw_mask(model, heard, 2000))
    assert mask[:20].mean() == pytest.approx(1 - (1 - 0.065) ** 10, abs=0.02)
    assert mask[20, :12].sum() >= 10 and not mask[20, 12:].any() and not mask[21].any()


def test_the_contrast_is_that_of_a_softmax_over_the_other_masked_frames():
    scores, mask = noise((1, 5, 5)), np.array([[True, True, True, True, False]])
    codes = np.array([0, 1, 2, 0, 3]).reshape(1, 5, 1)
    losses, _ = Wav2Vec2(negatives=3)._contrast(scores, codes, mask)
    expected = [-jax.nn.log_softmax(scores[0, 0, :3])[0], -jax.nn.log_softmax(scores[0, 1, :4])[1]]
    np.testing.assert_allclose(losses[0, :2], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("bindings", "reason"),
    [
        (["SpeechModel.pretraining = @BestRq()"], "SelfSupervised"),
        (["Recipe.objective = @SelfSupervised()"], "needs a head"),
        (
            ["Recipe.objective = @SelfSupervised()", "SpeechModel.pretraining = @Hubert()"],
            "ctc = None",
        ),
    ],
)
def test_half_a_config_is_refused(bindings, reason, tmp_path):
    with pytest.raises(ZooError, match=reason):
        zoo.train(TINY, tmp_path, bindings=bindings)


SMALL = [
    "Recipe.objective = @SelfSupervised()",
    "SpeechModel.ctc = None",
    "SpeechModel.subsampling = @FrameStacking()",
    "SpeechModel.encoder = @TdnnEncoder()",
    "TdnnEncoder.width = 48",
    "TdnnEncoder.dilations = (1, 2)",
    "Batching.buckets = 1",
    "Batching.seconds = 24",
    "Batching.speeds = (1.0,)",
    "Recipe.steps = 200",
    "Monitoring.log_every = 10",
    "Monitoring.evaluate_every = 100",
]


@pytest.fixture(scope="module")
def unlabelled(speech_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unlabelled")
    zoo.data.prepare("librispeech", speech_data / "librispeech" / "dev-other", folder)
    rows = [row_of(x) | {"text": None} for x in read_manifest(folder / "dev-other.jsonl")]
    zoo.data.shard(write_jsonl(folder / "all.jsonl", rows), folder / "shards", max_seconds=3)
    return folder / "shards"


def pretrain(workdir, data, head, *settings):
    bindings = [f"SpeechModel.pretraining = @{head}()", f"{head}.mask_frames = 2"]
    bindings += [f"{head}.{setting}" for setting in ("mask_probability = 0.2", *settings)]
    zoo.train(TINY, workdir, data, bindings=SMALL + bindings)
    losses = logged(workdir)
    assert np.mean(losses[-3:]) < 0.85 * losses[0]
    assert np.mean(logged(workdir, "codebook_perplexity")[-3:]) > 8
    assert logged(workdir, "dev_accuracy")[-1] > 0.05 < logged(workdir, "dev_codebook_use")[-1] / 6
    dev = logged(workdir, "dev_loss")
    assert choose_steps(workdir) == [100 + 100 * int(np.argmin(dev))]


@pytest.mark.slow
@pytest.mark.long
def test_wav2vec2_learns_from_real_speech_without_collapse(unlabelled, tmp_path):
    pretrain(tmp_path, unlabelled, "Wav2Vec2", "codes = 32", "width = 32", "negatives = 20")


@pytest.mark.slow
@pytest.mark.long
def test_hubert_learns_from_cepstra_and_then_from_its_own_states(unlabelled, tmp_path):
    pretrain(first := tmp_path / "1", unlabelled, "Hubert", "clusters = 20")
    pretrain(
        tmp_path / "2", unlabelled, "Hubert", "clusters = 30", f"labeller = '{first}'", "layer = 1"
    )
    teacher = zoo.load(tmp_path / "2").params["params"]["pretraining"]["teacher"]["encoder"]
    jax.tree.map(
        np.testing.assert_array_equal, teacher, zoo.load(first).params["params"]["encoder"]
    )


@pytest.mark.slow
@pytest.mark.long
def test_best_rq_learns_and_init_takes_its_encoder(unlabelled, few_digits, tmp_path, cli):
    pretrain(run := tmp_path / "run", unlabelled, "BestRq", "codes = 32")
    assert min(logged(run, "prediction_perplexity")[-3:]) > 4
    zoo.export(run, tmp_path / "export")
    states = zoo.load(run).encode(clip := next(read_manifest(few_digits / "dev.jsonl")).clip)
    frozen = ["Recipe.frozen = ('encoder',)", "Batching.buckets = 1"]
    for name, config, bindings in (("own", TINY, SMALL[2:6]), ("new", "finetune/new_head", [])):
        settings = [f"--set={binding}" for binding in (*frozen, *bindings)]
        command = "train", config, "--data", few_digits, "--workdir", tmp_path / name, *settings
        assert cli(*command, "--init", tmp_path / "export", "--steps", 1)[0] == 0
        assert "already at step 1" in cli(*command, "--steps", 1)[2]
        tuned = zoo.load(tmp_path / name)
        assert tuned.model.ctc is not None and tuned.model.pretraining is None
        np.testing.assert_allclose(tuned.encode(clip), states, atol=1e-5)
