"""Every encoder and head, from a config to an export. It trains on two devices and runs on one."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np
import pytest

import zoo
from tests.helpers import TINY, digit_rows, noise, read_jsonl, write_jsonl
from zoo.models.decoding import decode, hear
from zoo.training.config import read_config
from zoo.training.setup import Setup
from zoo.training.step import initial_state, mean_loss
from zoo.training.workdir import Run

pytestmark = pytest.mark.slow

SHARED = f"""
include '{TINY}'
SpeechModel.normalization = 'utterance'
SpeechModel.subsampling = @FrameStacking()
SpeechModel.encoder = @TdnnEncoder()
Supervised.spec_augment = None
Recipe.units = @Words()
Recipe.steps = 250
Batching.buckets = 1
Batching.speeds = (1.0,)
AdamW.learning_rate = 1e-2
Monitoring.log_every = 50
Monitoring.evaluate_every = 1000
ConformerEncoder.layers = 1
TransformerEncoder:
  layers = 1
  width = 32
  hidden = 32
EBranchformerEncoder:
  layers = 1
  width = 32
  hidden = 32
  gate_channels = 16
  convolution_size = 3
  merge_size = 3
LstmEncoder:
  layers = 1
  width = 32
TdnnEncoder:
  width = 32
  dilations = (1, 2)
TransducerHead:
  width = 32
  predictor = @LstmPredictor()
RnaHead:
  width = 32
  predictor = @LstmPredictor()
TransformerPredictor:
  width = 16
  layers = 1
  hidden = 16
  context = 2
TransformerDecoder:
  width = 32
  layers = 1
  hidden = 32
LstmPredictor.width = 16
StatelessPredictor.width = 16
LstmDecoder.width = 32
LstmDecoder.attention = @AdditiveAttention()
AdditiveAttention.width = 16
DotProductAttention.width = 16
LocationAwareAttention.width = 16
LocationAwareAttention.size = 3
MonotonicChunkwiseAttention.width = 16
NeuralTransducer.speller = @LstmDecoder()
"""
ALONE = "SpeechModel.ctc = None"
ARCHITECTURES = {
    "ctc, intermediate and consistent, windowed Conformer, bytes": [
        "SpeechModel.encoder = @ConformerEncoder()",
        "ConformerEncoder.width = 32",
        "ConformerEncoder.window = (4, 2)",
        "Supervised.intermediate_layers = (1,)",
        "Supervised.consistency_weight = 0.2",
        "Recipe.units = @Bytes()",
    ],
    "rnnt, FastEmit, pyramidal BiLSTM": [
        ALONE,
        "SpeechModel.transducer = @TransducerHead()",
        "SpeechModel.encoder = @LstmEncoder()",
        "LstmEncoder.reductions = (2,)",
        "Supervised.fast_emit = 0.01",
    ],
    "pruned rnnt, stateless predictor, E-Branchformer": [
        "SpeechModel.transducer = @TransducerHead()",
        "TransducerHead.band = 3",
        "Supervised.fast_emit = 0.1",
        "TransducerHead.predictor = @StatelessPredictor()",
        "SpeechModel.encoder = @EBranchformerEncoder()",
    ],
    "tdt, Transformer predictor": [
        ALONE,
        "SpeechModel.transducer = @TransducerHead()",
        "TransducerHead.durations = (0, 1, 2)",
        "TransducerHead.predictor = @TransformerPredictor()",
    ],
    "rna, pooled LSTM": [
        "SpeechModel.transducer = @RnaHead()",
        "SpeechModel.encoder = @LstmEncoder()",
        "LstmEncoder.bidirectional = False",
        "LstmEncoder.reductions = (2,)",
        "LstmEncoder.pooling = 'max'",
    ],
    "hybrid Transformer, linear attention": [
        "SpeechModel.decoder = @TransformerDecoder()",
        "SpeechModel.encoder = @TransformerEncoder()",
        "TransformerEncoder.linear_attention = True",
        "Supervised.label_smoothing = 0.1",
    ],
    "las, scheduled sampling": [
        ALONE,
        "SpeechModel.decoder = @LstmDecoder()",
        "LstmDecoder.attention = @LocationAwareAttention()",
        "Supervised.scheduled_sampling = @ScheduledSampling()",
    ],
    "mocha": [
        "SpeechModel.decoder = @LstmDecoder()",
        "SpeechModel.ctc_search_weight = 0.0",
        "LstmDecoder.attention = @MonotonicChunkwiseAttention()",
        "Supervised.guidance_weight = 1.0",
    ],
    "neural transducer on CTC's blocks": ["SpeechModel.head = @NeuralTransducer()"],
    "neural transducer on its own blocks": [
        ALONE,
        "SpeechModel.head = @NeuralTransducer()",
        "NeuralTransducer.alignment = 'own'",
        "LstmDecoder.attention = @DotProductAttention()",
    ],
}


def recipe_of(name, folder):
    (folder / "shared.gin").write_text(SHARED)
    (folder / "own.gin").write_text("\n".join(["include 'shared.gin'", *ARCHITECTURES[name]]))
    return read_config(folder / "own.gin")


def train_and_export(recipe, folder, clips):
    zoo.train(recipe, folder / "run", folder)
    zoo.export(folder / "run", folder / "export")
    results = zoo.load(folder / "run").transcribe(clips, word_timestamps=True)
    return jax.device_count(), results


@pytest.fixture(scope="module")
def two_devices():
    context = multiprocessing.get_context("spawn")
    with pytest.MonkeyPatch.context() as patch, ProcessPoolExecutor(1, context) as pool:
        patch.setenv("JAX_NUM_CPU_DEVICES", "2")
        patch.setenv("JAX_PLATFORMS", "cpu")
        pool.submit(int).result()
        patch.undo()
        yield pool


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_it_overfits_exports_reloads_and_keeps_the_invariants(name, two_devices, tmp_path):
    rows = [row for row in digit_rows("train") if 1.2 < row["duration"] < 1.9][:3]
    clips = [row["audio"] for row in rows]
    for split in ("train", "dev"):
        write_jsonl(tmp_path / f"{split}.jsonl", rows)
    recipe = recipe_of(name, tmp_path)
    devices, before = two_devices.submit(train_and_export, recipe, tmp_path, clips).result()
    assert devices == 2
    assert [x.text for x in before] == [row["text"].lower() for row in rows]

    recognizer = zoo.load(tmp_path / "export", dtype="float32")
    model, tokenizer = recognizer.model, recognizer.tokenizer
    lengths = np.array([len(x) for x in map(zoo.audio.read_audio, clips)])
    for result, row, length in zip(before, rows, lengths, strict=True):
        times = [time for word in result.words for time in (word.start, word.end)]
        assert len(times) == 2 * len(row["text"].split()) and times == sorted(times)
        assert times[0] >= 0 and times[-1] <= length / 16_000

    # On one device, in another order, beside an empty row, and padded further with noise.
    samples = noise((4, 50_000))
    for row, clip in enumerate(clips[::-1]):
        samples[row, : lengths[::-1][row]] = zoo.audio.read_audio(clip)
    found = jax.jit(greedy, static_argnums=0)(
        model, recognizer.params, samples, np.array([*lengths[::-1], 0])
    )
    assert found.lengths[3] == 0 and np.isfinite(found.scores).all()
    for row, result in enumerate(before[::-1]):
        tokens, scores = (np.asarray(x)[row, : found.lengths[row]] for x in found[:4:3])
        assert tokenizer.decode(tokens.tolist()) == result.text
        if len(tokens) == len(result.words):
            np.testing.assert_allclose(
                np.exp(scores), [x.confidence for x in result.words], 0, 6e-4
            )

    # For accelerators, all of it can be traced in bfloat16.
    pipeline = Setup.read(Run.read(tmp_path / "run")).pipeline()
    half, batch = model.clone(dtype="bfloat16"), pipeline.load(0).batch
    jax.eval_shape(lambda x: mean_loss(recipe, half, x, batch, 0), recognizer.params)
    jax.eval_shape(lambda x: greedy(half, x, *batch[:2]), recognizer.params)

    # The first step's loss, dropout included, is that of the two devices.
    def first_loss(batch):
        variables = initial_state(recipe, model, recipe.seed).variables
        return mean_loss(recipe, model, variables, batch, 0)[0]

    logged = read_jsonl(tmp_path / "run" / "metrics.jsonl")[0]["loss"]
    assert float(jax.jit(first_loss)(batch)) == pytest.approx(logged, 1e-4)


def greedy(model, variables, samples, lengths):
    heard = hear(model, variables, samples, lengths)
    return decode(
        model, zoo.search.Beam(), samples.shape[1], (variables, None), heard, lengths, None
    )
