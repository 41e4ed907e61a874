import json
import shutil

import numpy as np
import pytest
import soundfile

import zoo
from tests.helpers import digit_rows, free_port, noise, read_jsonl, start_zoo, tone, write_jsonl
from zoo.audio import Clip, read_audio
from zoo.data import Utterance, read_manifest
from zoo.evaluation import evaluate, passes
from zoo.evaluation.added_noise import AddedNoise
from zoo.evaluation.rows import described, heard_in
from zoo.evaluation.survey import survey

RAW = {"speech_detection": False}


@pytest.fixture(scope="module")
def model(tiny_run):
    return zoo.load(tiny_run)


@pytest.fixture
def manifest(tmp_path):
    return write_jsonl(tmp_path / "test.jsonl", digit_rows("dev")[:5])


@pytest.fixture
def heard(monkeypatch):
    """The ids that were transcribed. Ctrl-C comes once `heard.stop` of them have been."""

    class Heard(list):
        stop = None

    def hear_each(recognizer, utterances, *arguments, **options):
        for one, rows in zip(
            utterances, real(recognizer, utterances, *arguments, **options), strict=True
        ):
            if len(ids) == ids.stop:
                ids.stop = None
                raise KeyboardInterrupt
            ids.append(one.id)
            yield rows

    ids, real = Heard(), passes.hear_each
    monkeypatch.setattr(passes, "hear_each", hear_each)
    return ids


def interrupted(heard, *arguments, **options):
    heard.stop = 3
    with pytest.raises(KeyboardInterrupt):
        evaluate(*arguments, **options)
    heard.clear()


def test_an_interrupted_run_goes_on_and_gives_the_same_rows(model, manifest, heard, tmp_path):
    interrupted(heard, model, manifest, output_dir=tmp_path / "run", **RAW)
    resumed = evaluate(model, manifest, output_dir=tmp_path / "run", **RAW)
    assert heard == [x["id"] for x in read_jsonl(manifest)[3:]]
    assert (
        resumed.rows
        == evaluate(model, manifest, **RAW).rows
        == read_jsonl(tmp_path / "run" / "hypotheses.jsonl")
    )
    assert len(list((tmp_path / "run").iterdir())) == 4


def test_other_options_weights_or_audio_are_never_resumed_from(
    model, tiny_run, manifest, heard, tmp_path
):
    rows = read_jsonl(manifest)
    swapped = write_jsonl(
        tmp_path / "new.jsonl", [rows[0] | {"offset": 0.1, "duration": 0.3}, *rows[1:]]
    )
    other = zoo.load(tiny_run)
    other.params["params"]["ctc"]["projection"]["bias"] += 1e-3
    changes = (model, manifest, {}, 5), (other, manifest, RAW, 5), (model, swapped, RAW, 3)
    for recognizer, data, options, count in changes:
        interrupted(heard, model, manifest, output_dir=tmp_path / "run", **RAW)
        evaluate(recognizer, data, output_dir=tmp_path / "run", **options)
        assert len(heard) == count
        heard.clear()


def test_the_command_records_what_was_measured_and_with_what(cli, tiny_run, manifest, tmp_path):
    (tmp_path / "terms.txt").write_text("\n".join(["One", "two", "three", "four", "five"]))
    options = "--terms", tmp_path / "terms.txt", "--snr", "0,20", "--no-fallback", "--no-audio"
    code, out, _ = cli(
        "evaluate", manifest, "--model", tiny_run, "--output-dir", tmp_path, *options
    )
    results = json.loads((tmp_path / "results.json").read_text())
    assert (
        code == 0
        and "In noise at 0 dB" in out
        and [x["snr"] for x in results["in_noise"]] == [20, 0]
    )
    assert results["model"] == str(tiny_run) and results["revision"].startswith("steps ")
    assert results["options"]["fallback"] is False and "jax" in results["versions"]
    assert results["real_time_factor"] == pytest.approx(
        results["elapsed_seconds"] / results["audio_seconds"], abs=0.01
    )
    assert results["peak_memory_mb"]["host"] > 100 and results["terms"]["said"] > 0
    assert (
        "speaker" in results["buckets"] and "<audio" not in (tmp_path / "report.html").read_text()
    )


def test_the_datas_hash_follows_its_content_and_not_its_place(model, manifest, tmp_path):
    def hashed(*rows):
        return evaluate(model, write_jsonl(tmp_path / "x.jsonl", rows)).record["data_sha256"]

    first, second = read_jsonl(manifest)[:2]
    moved = first | {"audio": str(shutil.copy(first["audio"], tmp_path))}
    assert hashed(first, second) == hashed(second, moved)
    assert (
        len({hashed(first), hashed(first | {"text": "x"}), hashed(first | {"duration": 0.2})}) == 3
    )


def test_a_repeated_id_is_refused(model, manifest):
    with pytest.raises(zoo.ZooError, match="more than once"):
        evaluate(model, [next(read_manifest(manifest))] * 2)


@pytest.mark.parametrize("snr", [0, 10, 25])
def test_added_noise_is_at_its_level_and_the_estimate_finds_it(snr, tmp_path):
    speech = 0.1 * tone(220, 4) * (np.arange(64_000) % 16_000 < 10_000)
    soundfile.write(tmp_path / "a.wav", speech, 16_000, "FLOAT")
    (tmp_path / "noise").mkdir()
    soundfile.write(tmp_path / "noise" / "hiss.wav", 0.1 * noise(20_000), 16_000)
    for source in None, tmp_path / "noise":
        noisy = AddedNoise.of(source, snr).over(Utterance("a", tmp_path / "a.wav"), snr, 16_000)
        added = (mixed := read_audio(noisy)) - speech
        assert 10 * np.log10(speech.var() / added.var()) == pytest.approx(snr, abs=0.05)
        assert np.array_equal(read_audio(noisy), mixed)
        soundfile.write(tmp_path / "b.wav", mixed, 16_000, "FLOAT")
        assert survey(Clip(tmp_path / "b.wav")).snr == pytest.approx(snr, abs=1)


def test_timed_segments_give_lags_and_overlaps(tmp_path):
    segments = [{"start": 1, "end": 52, "text": "A b"}, {"start": 50, "end": 70, "text": "c, d"}]
    utterance = Utterance("a", tmp_path, "a b c d", tags={"segments": segments})
    words = [zoo.Word(x, t, t + 1, 1) for x, t in zip("abcd", (1.1, 9, 50.5, 60), strict=True)]
    result = zoo.Transcript(
        "a b c d", None, 80, (zoo.Segment(1, 61, "a b c d", None, tuple(words)),)
    )
    assert heard_in(utterance, result)["lags"] == [(0, 0.1), (0.5, 0.5)]
    assert described(utterance)["tags"] == {"overlap": True}


@pytest.mark.slow
@pytest.mark.long
def test_two_hosts_of_two_devices_write_what_one_does(model, tiny_run, manifest, tmp_path):
    shared = {"JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{free_port()}", "JAX_NUM_PROCESSES": "2"}
    command = (
        "evaluate",
        manifest,
        "--model",
        tiny_run,
        "--output-dir",
        tmp_path,
        "--no-speech-detection",
    )
    hosts = [start_zoo(*command, devices=2, JAX_PROCESS_ID=n, **shared) for n in "01"]
    assert [x.communicate()[1] for x in hosts if x.wait()] == []
    results, alone = (
        json.loads((tmp_path / "results.json").read_text()),
        evaluate(model, manifest, **RAW),
    )
    assert (results["hosts"], results["devices"], results["data_sha256"]) == (
        2,
        4,
        alone.record["data_sha256"],
    )
    texts = [(x["id"], x["text"]) for x in read_jsonl(tmp_path / "hypotheses.jsonl")]
    assert texts == [(x["id"], x["text"]) for x in alone.rows]
