"""Natively streaming models: any way of cutting the audio gives the offline result."""

import itertools

import jax
import numpy as np
import pytest
import soxr

import zoo
from tests.helpers import HELLO, noise, tiny_model, tone
from zoo import audio, nn
from zoo.inference.streaming.tracks import Tape
from zoo.lm import Ngram, NgramLm
from zoo.models import NeuralTransducer, Streaming, Supervised
from zoo.models.stepping import Reach, hear_chunk
from zoo.storage.bundle import Bundle, ModelSpec
from zoo.text import Characters, LabelTransform

LETTERS = Characters().build(["ab cd"])
RATE, CHUNK = 16_000, 2560
SPEECH = zoo.audio.read_audio(HELLO)[4000:]
RAW = {"speech_detection": False}
FOUR = Streaming(4, 6)


def randomized(model, scale=1):
    """Without biases, so that what it writes turns on what it hears."""
    leaves, shape = jax.tree.flatten_with_path(model.shapes())
    constants = {"mean": -7, "variance": 9, "scale": 1, "bias": 0.05}
    weights = [
        np.full(x.shape, constants[path[-1].key], np.float32)
        if path[-1].key in constants
        else scale * noise(x.shape, number) * x.shape[-2] ** -0.5
        for number, (path, x) in enumerate(leaves)
    ]
    return jax.tree.unflatten(shape, weights)


def conformer(**settings):
    return nn.ConformerEncoder(16, 2, 2, 32, 7, **settings)


def transformer(**settings):
    return nn.TransformerEncoder(16, 2, 2, 32, **settings)


ENCODERS = {
    "conformer": tiny_model(conformer(), streaming=FOUR),
    "rotary window, even convolution": tiny_model(
        conformer(positions="rotary", window=(9, 2)).clone(convolution_size=4),
        nn.SeparableSubsampling(8, 4),
        streaming=Streaming(3, 5),
    ),
    "causal conformer": tiny_model(
        conformer(window=(5, 0), causal_convolution=True), nn.FrameStacking(3), streaming=FOUR
    ),
    "transformer, lookahead, deltas": tiny_model(
        transformer(positions="rotary"),
        nn.Conv1dSubsampling((1, 2)),
        audio.Mfcc(),
        streaming=Streaming(5, 0, lookahead=3),
    ),
    "branchformer, chunks of one": tiny_model(
        nn.EBranchformerEncoder(16, 1, 2, 32, 8, 5, 3), streaming=Streaming(1, 3)
    ),
    "pooled lstm on a waveform": tiny_model(
        nn.LstmEncoder(16, 2, False, (2,), "mean"),
        nn.WaveformSubsampling((4, 4), (40, 12), (20, 8), "layer"),
        audio.RawWaveform(standardize=False),
        normalization="none",
        streaming=Streaming(3, lookahead=1),
    ),
}


@pytest.mark.parametrize("name", ENCODERS)
def test_an_encoder_gives_the_offline_states_chunk_by_chunk_while_rows_idle_and_start_anew(name):
    model = ENCODERS[name]
    variables, reach = randomized(model), Reach.of(model)
    step = jax.jit(lambda *batch: hear_chunk(model, variables, *batch))
    sizes = np.array([5 * reach.chunk + 1, 3 * reach.chunk - 1, 2 * reach.chunk])
    clips = [noise(size, size) / 10 for size in sizes]
    whole = np.stack([np.pad(clip, (0, sizes[0] - len(clip))) for clip in clips])
    expected, counts = jax.jit(lambda: model.apply(variables, whole, sizes, method="hear"))()

    # The second row holds two streams, one after the other, and idles at every third step.
    plans = [(0, n) for n in range(6)], [(1, 0), (1, 1), None, (1, 2), (2, 0), None, (2, 1)]
    found = [[] for _ in clips]
    empty = np.zeros((2, sum(reach)), np.float32), *np.zeros((2, 2), np.int32)
    past = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(step, None, *empty)[1])
    for turn in itertools.zip_longest(*plans):
        samples, lengths, chunks = (x.copy() for x in empty)
        for row, (clip, n) in ((row, x) for row, x in enumerate(turn) if x):
            start, end = max(n * reach.chunk - reach.before, 0), (n + 1) * reach.chunk + reach.after
            piece = clips[clip][start:end]
            samples[row, : len(piece)], lengths[row], chunks[row] = piece, len(piece), n
        (states, frames), past = jax.device_get(step(past, samples, lengths, chunks))
        for row, own in enumerate(turn):
            found[own[0] if own else 0].append(states[row, : frames[row]])
    for states, offline, count in zip(found, np.asarray(expected), counts, strict=True):
        np.testing.assert_allclose(np.concatenate(states), offline[:count], atol=1e-4)


def test_after_20_000_frames_the_states_are_right_and_the_past_no_larger():
    model = ENCODERS["conformer"]
    variables, reach = randomized(model), Reach.of(model)
    step = jax.jit(lambda *batch: hear_chunk(model, variables, *batch))
    samples, lengths = noise((1, sum(reach))) / 10, np.array([sum(reach)])
    past = step(None, samples, lengths, np.array([0]))[1]
    (early, _), kept = step(past, samples, lengths, np.array([10]))
    (late, _), later = step(past, samples, lengths, np.array([5_000_000]))
    np.testing.assert_array_equal(early, late)
    assert (
        jax.tree.map(np.shape, past)
        == jax.tree.map(np.shape, kept)
        == jax.tree.map(np.shape, later)
    )


def speller(attention, **settings):
    return nn.LstmDecoder(width=12, attention=attention, **settings)


def transducer(kind=nn.TransducerHead, **settings):
    return {"transducer": kind(width=12, predictor=nn.LstmPredictor(12), **settings)}


HEADS = {
    "ctc": {},
    "rnnt": transducer(max_symbols=2),
    "tdt": transducer(max_symbols=2, durations=(0, 1, 3, 6)),
    "rna": transducer(nn.RnaHead),
    "neural transducer": {
        "head": NeuralTransducer(block=2, speller=speller(nn.AdditiveAttention(8)))
    },
    "mocha": {"decoder": speller(nn.MonotonicChunkwiseAttention(8, offset=0.0))},
}


def bundle_of(model, tokenizer=LETTERS):
    model = Supervised().prepare(model, tokenizer.size)
    variables = randomized(model, 2)
    if model.decoder is not None:  # Else it ends before its first token.
        variables["params"]["decoder"]["output"]["bias"][-1] = -1.5
    return Bundle(ModelSpec(model, LabelTransform(), 2), tokenizer, variables)


def recognizer_of(streaming=FOUR, encoder=None, tokenizer=LETTERS, **heads):
    encoder = encoder or nn.LstmEncoder(12, 1, False)
    model = tiny_model(encoder, nn.FrameStacking(4), streaming=streaming, **heads)
    return zoo.Recognizer(bundle_of(model, tokenizer))


def run(recognizer, samples, piece=4001, rate=RATE, **options):
    updates = []
    stream = recognizer.stream(updates.append, **RAW | options)
    for start in range(0, len(samples), piece):
        stream.feed(samples[start : start + piece], sample_rate=rate)
    assert stream.finish() == updates[-1]
    for before, after in itertools.pairwise(updates):
        assert after.stable.startswith(before.stable) and after.text.startswith(after.stable)
        assert not before.final and before.time <= after.time
    assert updates[-1].final and updates[-1].stable == updates[-1].text == stream.transcript.text
    return stream.transcript, updates


def offline(recognizer, samples, **options):
    how = RAW | {"sample_rate": RATE, "chunk_ms": 160, "word_timestamps": True}
    return recognizer.transcribe(samples, **how | options)


GUIDED = {
    "beam_size": 3,
    "n_best": 3,
    "lm": NgramLm.of(Ngram(2).build(["a cab", "a bad cab", "dad"])),
    "length_bonus": 4.0,
    "lm_weight": 0.1,
    "hotwords": ["dab", "cc"],
}


@pytest.mark.parametrize("name", HEADS)
def test_every_head_streams_the_greedy_offline_text_however_the_audio_is_cut(name):
    recognizer, texts = recognizer_of(**HEADS[name]), set()
    for size, piece in (
        (7 * CHUNK - 1, 159),
        (7 * CHUNK, 160),
        (7 * CHUNK + 1, 4001),
        (22_222, 10**6),
    ):
        found, updates = run(recognizer, SPEECH[:size], piece)
        expected = offline(recognizer, SPEECH[:size])
        assert found.text == expected.text and updates[-1].time == size / RATE
        assert name in ("mocha", "neural transducer") or found.words == expected.words
        assert any(update.stable for update in updates[:-1])
        texts.add(found.text)
    assert len(texts) > 1 and min(map(len, texts)) > 3


@pytest.mark.parametrize(
    "name", ["ctc", *(pytest.param(x, marks=pytest.mark.slow) for x in [*HEADS][1:])]
)
def test_every_head_streams_the_offline_beam_with_an_lm_and_hotwords(name):
    recognizer = recognizer_of(**HEADS[name])
    for size in 7 * CHUNK + 1, 22_222:
        found, expected = (
            run(recognizer, SPEECH[:size], **GUIDED)[0],
            offline(recognizer, SPEECH[:size], **GUIDED),
        )
        assert found.text == expected.text != ""
        assert [x.text for x in found.n_best] == [x.text for x in expected.n_best]
        assert [x.score for x in found.n_best] == pytest.approx(
            [x.score for x in expected.n_best], abs=2e-3
        )


@pytest.fixture(scope="module")
def ctc():
    return recognizer_of()


def test_pieces_of_one_sample_at_another_rate_in_opposed_stereo_give_the_same_updates(ctc):
    mono = soxr.resample(SPEECH[:9000], RATE, 44_100)
    stereo = (np.stack([mono, -mono], 1) * 2**15).astype(np.int16)
    found, updates = run(ctc, stereo, 1, 44_100)
    assert found == offline(ctc, stereo, sample_rate=44_100) and found.text
    uncut = run(ctc, stereo, 10**6, 44_100)[1]
    assert [(x.text, x.time) for x in updates] == [(x.text, x.time) for x in uncut]


@pytest.mark.parametrize("samples", [SPEECH[:0], SPEECH[:1], SPEECH[:399], 0 * SPEECH])
def test_no_audio_a_scrap_and_silence_give_no_text(ctc, samples):
    assert not any(update.text for update in run(ctc, samples)[1])


def test_noise_gives_no_text_and_speech_is_shown_before_its_end(ctc):
    hiss = noise(len(SPEECH)) / 20
    assert run(ctc, hiss)[0].text
    assert not any(x.text for x in run(ctc, hiss, speech_detection=True)[1])
    assert run(ctc, SPEECH[:24_000], speech_detection=True)[1][-2].text


def test_a_causal_encoder_streams_with_no_setting_and_at_any_size_of_chunk():
    recognizer = recognizer_of(None, transformer(positions="rotary", window=(5, 0)))
    expected = recognizer.transcribe(SPEECH[:20_000], sample_rate=RATE, **RAW).text
    assert (
        recognizer.streams_natively
        and run(recognizer, SPEECH[:20_000], chunk_ms=280)[0].text == expected
    )


def test_streams_join_and_leave_without_compiling_or_disturbing_each_other(caplog):
    recognizer = recognizer_of(**HEADS["tdt"])
    clips = [
        SPEECH[1000 * n : 1000 * n + size]
        for n, size in enumerate([20_000, 6000, 9000, 3000, 12_000])
    ]
    expected = [run(recognizer, clip)[0] for clip in clips]
    streams, waiting, running, found = recognizer.streams(3, **RAW), list(enumerate(clips)), {}, {}
    streams.open().close()
    with jax.log_compiles():
        while waiting or running:
            if waiting and streams.free:
                number, clip = waiting.pop(0)
                running[number] = streams.open(), np.array_split(clip, 3 + number)
            for stream, pieces in running.values():
                stream.push(pieces.pop(0), RATE) if pieces else stream.end()
            streams.advance()
            for number in [n for n, (stream, _) in running.items() if stream.latest.final]:
                found[number] = running.pop(number)[0].transcript
    assert [found[n] for n in range(5)] == expected and "Compiling" not in caplog.text
    with streams.open(), streams.open(), streams.open(), pytest.raises(zoo.ZooError, match="All 3"):
        streams.open()
    assert streams.free == 3


def loudness_model(**heads):
    """CTC that writes "a" for each burst of sound."""
    recognizer = recognizer_of(**heads)
    weights = jax.tree.map(np.array, recognizer.params)
    params = weights["params"]
    weights["statistics"]["normalize"]["mean"][:] = -12
    for part in "subsampling", "encoder", "ctc":
        params[part] = jax.tree.map(np.zeros_like, params[part])
    params["subsampling"]["projection"]["kernel"][:, 0] = params["encoder"]["norm_0"]["scale"][
        :
    ] = 1
    params["ctc"]["projection"]["kernel"][0, LETTERS.encode("a")[0]] = 2
    params["ctc"]["projection"]["bias"][-1] = 3
    return zoo.Recognizer(Bundle(recognizer._spec, LETTERS, weights))


def bursts(*starts, seconds):
    samples = np.zeros(round(seconds * RATE), np.float32)
    for start in starts:
        samples[round(start * RATE) :][:1600] = noise(1600) / 4
    return samples


def test_a_pause_ends_an_utterance_when_asked_or_once_the_stream_outgrows_the_model():
    recognizer, samples = loudness_model(), bursts(0.1, 0.4, 1.6, 3.5, seconds=4)
    found, updates = run(recognizer, samples, endpoint_ms=500)
    assert found.text == "aa a a"
    assert [x.time for x in updates if x.endpoint] == pytest.approx([1.12, 2.24, 4], abs=0.01)
    assert [x.start for x in found.words][1:] == pytest.approx([1.6, 3.5], abs=0.05)
    found, updates = run(recognizer, samples)
    assert found.text == "aaa a" and updates[0].time == (CHUNK + 40) / RATE
    assert [x.time for x in updates if x.endpoint] == pytest.approx([2.56, 4], abs=0.01)


def test_a_short_gap_between_tokens_is_no_endpoint_while_the_sound_goes_on():
    samples = bursts(0.1, seconds=1.5)
    hum = samples + tone(100, 1.5) / 10 * (np.arange(len(samples)) > 3000)
    recognizer = loudness_model()
    recognizer.params["statistics"]["normalize"]["mean"] += 4
    quiet, humming = (run(recognizer, x, endpoint_ms=300)[1] for x in (samples, hum))
    times = [next(x.time for x in updates if x.endpoint) for updates in (quiet, humming)]
    assert times == pytest.approx([0.64, 1.12], abs=0.01)


def test_a_mocha_that_stalls_at_a_frame_writes_on_after_an_endpoint():
    updates = run(recognizer_of(**HEADS["mocha"]), np.tile(SPEECH[:16_000], 6))[1]
    sizes = [len(x.text) for x in updates if x.endpoint]
    assert len(sizes) > 2 and min(np.diff(sizes)) > 0


def test_a_long_stream_keeps_a_bounded_amount_of_audio_and_loses_no_token():
    stream, longest = loudness_model().stream(**RAW), 0
    for samples in [bursts(0.1, 0.4, 0.7, seconds=0.96)] * 70 + [np.zeros(RATE)] * 50:
        stream.feed(samples, RATE)
        longest = max(longest, stream._track.audio.end - stream._track.audio.start)
    assert stream.finish().text.count("a") == 210 and longest < 31 * RATE


def test_a_tape_reads_by_place_in_the_stream_and_lets_the_past_go():
    tape = Tape()
    for start in range(0, 7000, 7):
        tape.append(np.arange(start, start + 7))
        tape.start = max(start - 20, 0)
        assert tape.read(tape.start, 10**6).tolist() == list(range(tape.start, start + 7))
    assert len(tape._samples) < 100


@pytest.mark.slow
def test_a_second_pass_ranks_by_the_decoder_and_makes_text_stable_only_at_an_endpoint():
    recognizer, clip = recognizer_of(decoder=speller(nn.AdditiveAttention(8))), SPEECH[:9000]
    first = run(recognizer, clip, beam_size=4, n_best=4)[0].n_best
    found, updates = run(
        recognizer, clip, beam_size=4, n_best=4, second_pass=True, second_pass_weight=0.75
    )
    assert updates[-2].text and not updates[-2].stable

    def decoder_score(text):
        tokens = np.array([LETTERS.size, *LETTERS.encode(text), LETTERS.size])
        outputs = recognizer.model.apply(
            recognizer.params, clip[None], np.array([9000]), tokens[None, :-1]
        )
        return jax.nn.log_softmax(outputs["decoder"][0])[
            np.arange(len(tokens) - 1), tokens[1:]
        ].sum()

    expected = {
        x.text: 0.25 * x.score + 0.75 * float(decoder_score(x.text))
        for x in first
        if x.length == len(x.text)
    }
    assert len(expected) > 1
    assert {x.text: x.score for x in found.n_best if x.text in expected} == pytest.approx(
        expected, abs=1e-3
    )
    assert found.text == max(found.n_best, key=lambda x: x.score).text


@pytest.mark.slow
def test_a_lexicon_keeps_a_stream_to_its_words(ctc, tmp_path):
    (tmp_path / "words.txt").write_text("a\ncab\nbad\ndab\n")
    how = {"lexicon": tmp_path / "words.txt", "beam_size": 3}
    for size in 15_000, 22_222:
        assert (
            run(ctc, SPEECH[:size], **how)[0].text == offline(ctc, SPEECH[:size], **how).text != ""
        )


def test_a_character_of_several_bytes_never_shows_broken():
    recognizer = recognizer_of(tokenizer=zoo.text.Bytes().build([]))
    found, updates = run(recognizer, SPEECH[:22_222])
    assert found.text == offline(recognizer, SPEECH[:22_222]).text != ""
    assert not any("\ufffd" in update.text for update in updates)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chunk_ms": 100}, "multiples of 40 ms"),
        ({"chunk_ms": 0}, "from 1 to"),
        ({"endpoint_ms": float("nan")}, "from 200 to"),
        ({"second_pass": True}, "needs an attention decoder"),
        ({"second_pass_weight": 0.2}, "no second_pass"),
        ({"on_update": "talk.wav"}, "a function"),
        ({"chunk": 320}, "chunk_ms"),
        ({"hotwords": [["a"], ["b"]]}, "share one list"),
    ],
)
def test_an_option_that_a_stream_cannot_follow_is_refused(ctc, options, message):
    with pytest.raises(zoo.ZooError, match=message):
        ctc.stream(**options)


def test_a_bad_piece_is_refused_and_loses_nothing(ctc):
    stream = ctc.stream(**RAW)
    with pytest.raises(zoo.ZooError, match="need their sample_rate"):
        stream.feed(SPEECH[:5000])
    stream.feed(SPEECH[:5000], RATE)
    for piece, message in (
        (b"\0\0", "frombuffer"),
        ([np.nan], "NaN"),
        ([9000.0], "32768"),
        ("a", "str"),
    ):
        with pytest.raises(zoo.AudioError, match=message):
            stream.feed(piece)
    stream.feed(SPEECH[5000:9000])
    assert stream.finish().text == offline(ctc, SPEECH[:9000]).text == stream.finish().text
    with pytest.raises(zoo.ZooError, match="has ended"):
        stream.feed(SPEECH)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"encoder": transformer()}, "positions must be"),
        ({"encoder": nn.LstmEncoder(16)}, "bidirectional"),
        ({"encoder": nn.TdnnEncoder(16)}, "whole input"),
        ({"normalization": "utterance"}, "whole input"),
        ({"front_end": audio.NemoLogMel()}, "whole input"),
    ],
)
def test_a_part_that_needs_its_whole_input_cannot_be_set_to_stream(parts, message):
    with pytest.raises(zoo.ZooError, match=message):
        tiny_model(streaming=FOUR, **parts)


def test_dynamic_chunks_give_each_row_the_states_of_the_size_that_it_drew():
    streaming = Streaming(2, 3, other_chunks=(5,), offline_share=0.3)
    model, keys = (
        tiny_model(conformer(), streaming=streaming),
        jax.random.split(jax.random.key(0), 12),
    )
    variables, batch = randomized(model), (noise((12, 8000)) / 10, np.full(12, 8000))

    def states(model, keys=None):
        return jax.jit(lambda: model.apply(variables, *batch, keys=keys, method="hear")[0])()

    drawn, found = np.asarray(streaming.draw(keys).chunk), states(model, keys)
    fixed = {2: Streaming(2, 3), 5: Streaming(5, 3), drawn.max(): None}
    assert set(drawn) == set(fixed) and len(fixed) == 3
    for size, own in fixed.items():
        expected = states(model.clone(streaming=own))
        np.testing.assert_allclose(found[drawn == size], expected[drawn == size], atol=1e-4)
        assert not np.allclose(found[drawn != size], expected[drawn != size], atol=1e-2)
