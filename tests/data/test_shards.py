from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.helpers import HELLO, digit_rows, index_of, noise, read_jsonl, write_jsonl
from zoo import AudioError, ZooError
from zoo.audio import read_audio
from zoo.data import Filters, read_manifest, shard
from zoo.data.sources import DataSource


@pytest.fixture
def manifest(tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.data.shards.LEAST_SECONDS", 5)
    write_jsonl(tmp_path / "dev.jsonl", digit_rows("dev")[:2])
    return write_jsonl(tmp_path / "train.jsonl", digit_rows("train")[:13])


def test_shards_hold_the_same_samples_and_labels_wherever_they_are_moved(manifest, tmp_path):
    train, dev = shard(manifest, tmp_path / "out")
    assert (train.clips, dev.clips, train.failures) == (13, 2, []) and train.shards > 3
    packed = read_manifest((tmp_path / "out").rename(tmp_path / "moved") / "train.jsonl")
    for before, after in zip(read_manifest(manifest), packed, strict=True):
        assert (before.id, before.text, before.speaker) == (after.id, after.text, after.speaker)
        np.testing.assert_allclose(read_audio(after.clip), read_audio(before.clip), atol=2**-15)


@pytest.mark.parametrize("parts", [("0/2", "1/2"), ("2/2", "1/2")])
def test_parts_add_up_and_nothing_is_packed_twice(manifest, tmp_path, cli, parts):
    out = tmp_path / "out"
    assert "waiting for" in cli("shard", manifest, out, "--part", parts[0])[1]
    with pytest.raises(ZooError, match="lacks some shards"):
        DataSource(str(out)).manifests()
    times = {path: path.stat().st_mtime_ns for path in out.glob("*.array_record")}
    assert "train.jsonl: 13 clips" in cli("shard", manifest, out, "--part", parts[1])[1]
    assert cli("shard", manifest, out)[0] == 0
    assert times and times == {path: path.stat().st_mtime_ns for path in times}
    shard(manifest, tmp_path / "whole")
    assert read_jsonl(out / "train.jsonl") == read_jsonl(tmp_path / "whole" / "train.jsonl")


def test_only_long_recordings_without_text_or_with_times_are_cut(tmp_path):
    soundfile.write(tmp_path / "long.wav", samples := noise(20 * 16_000) / 8, 16_000)
    segments = [{"start": n, "end": n + 3, "text": f"s{n}"} for n in (1, 5, 15)]
    rows = [{"id": "raw"}, {"id": "text", "text": "all"}, {"id": "timed", "segments": segments}]
    write_jsonl(tmp_path / "all.jsonl", [row | {"audio": "long.wav"} for row in rows])
    shard(tmp_path / "all.jsonl", tmp_path / "out", max_seconds=8)
    *raw, whole, first, second = read_manifest(tmp_path / "out" / "train.jsonl")
    assert max(x.duration for x in raw) <= 8 and len({x.id for x in raw}) == len(raw)
    np.testing.assert_allclose(
        np.concatenate([read_audio(x.clip) for x in raw]), samples, atol=1e-4
    )
    assert [(x.text, x.duration) for x in (whole, first, second)] == [
        ("all", 20),
        ("s1 s5", 7),
        ("s15", 3),
    ]


def test_opus_is_smaller_and_close(tmp_path):
    path, sizes = write_jsonl(tmp_path / "all.jsonl", [{"id": "a", "audio": str(HELLO)}]), []
    for codec in ("flac", "opus"):
        shard(path, tmp_path / codec, codec=codec)
        sizes.append((tmp_path / codec / "train-00000.array_record").stat().st_size)
    found = read_audio(next(read_manifest(tmp_path / "opus" / "train.jsonl")).clip)
    assert sizes[1] < sizes[0] and np.corrcoef(found, read_audio(HELLO))[0, 1] > 0.9


def test_a_bad_file_is_named_the_rest_are_packed_and_copies_are_known(tmp_path, cli):
    (tmp_path / "broken.wav").write_text("not audio")
    (tmp_path / "copy.flac").write_bytes(HELLO.read_bytes())
    names = str(HELLO), "broken.wav", "copy.flac"
    write_jsonl(
        tmp_path / "all.jsonl", [{"id": x, "audio": x, "text": "a", "duration": 2} for x in names]
    )
    code, out, err = cli("shard", tmp_path / "all.jsonl", tmp_path / "corpus0")
    assert code == 1 and "broken.wav" in err and "2 clips" in out
    rows = read_jsonl(tmp_path / "corpus0" / "train.jsonl")
    assert index_of(tmp_path, rows, filters=Filters(duplicates=True)).left_out == {
        "are duplicates": 1
    }

    (tmp_path / "broken.wav").write_bytes(HELLO.read_bytes())
    Path(err.partition("delete ")[2].partition(".\n")[0]).unlink()
    assert cli("shard", tmp_path / "all.jsonl", tmp_path / "corpus0")[0] == 0
    assert len(read_jsonl(tmp_path / "corpus0" / "train.jsonl")) == 3


def test_no_manifest_and_no_other_shards_are_replaced(manifest, tmp_path):
    with pytest.raises(ZooError, match="would be replaced"):
        shard(manifest, tmp_path)
    shard(manifest, tmp_path / "out")
    with pytest.raises(ZooError, match="another manifest"):
        shard(write_jsonl(manifest, digit_rows("train")[:3]), tmp_path / "out")


def test_a_damaged_shard_is_an_audio_error(manifest, tmp_path):
    shard(manifest, tmp_path / "out")
    path = tmp_path / "out" / "train-00000.array_record"
    with pytest.raises(AudioError, match="shard"):
        read_audio(path / "99")
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(AudioError, match="shard"):
        read_audio(path / "0")
