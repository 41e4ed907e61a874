import shutil

import numpy as np
import pytest
import soundfile

from tests.helpers import HELLO, write_jsonl
from zoo import ZooError
from zoo.data import prepare, read_manifest
from zoo.data.corpora import Incomplete, measuring, splitting


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def record(path, seconds=1, levels=(0.5,), format="WAV"):
    soundfile.write(write(path), np.tile(levels, (round(8000 * seconds), 1)), 8000, format=format)
    return path


def by_id(splits):
    return {utterance.id: utterance for split in splits.values() for utterance in split}


def speakers(path):
    return {utterance.speaker for utterance in read_manifest(path)}


def lay_out_librispeech(root, splits):
    for split, names in splits.items():
        for speaker in names:
            (chapter := root / "LibriSpeech" / split / speaker / "9").mkdir(parents=True)
            (chapter / f"{speaker}-9.trans.txt").write_text(f"{speaker}-9-0000 IT'S RAW\n")
            shutil.copy(HELLO, chapter / f"{speaker}-9-0000.flac")


@pytest.mark.parametrize("inner", ["", "LibriSpeech"])
def test_librispeechs_official_splits_are_joined_and_kept(tmp_path, inner):
    splits = {"train-clean-100": "12", "train-other-500": "3", "dev-clean": "4", "test-clean": "5"}
    lay_out_librispeech(tmp_path, splits)
    prepare("librispeech", tmp_path / inner, out := tmp_path / "out")
    found = {path.stem: "".join(sorted(speakers(path))) for path in out.iterdir()}
    assert found == splits | {"train": "123", "dev": "4"}
    (utterance,) = read_manifest(out / "test-clean.jsonl")
    assert utterance.text == "IT'S RAW" and utterance.audio.is_file() and utterance.duration > 1


def test_without_a_dev_split_speakers_are_held_out(tmp_path):
    lay_out_librispeech(tmp_path, {"train-clean-100": "123"})
    prepare("librispeech", tmp_path / "LibriSpeech" / "train-clean-100", tmp_path)
    train, dev = speakers(tmp_path / "train.jsonl"), speakers(tmp_path / "dev.jsonl")
    assert len(dev) == 1 and train == set("123") - dev


@pytest.mark.parametrize(
    "corpus", ["an4", "librispeech", "aishell", "cv", "fleurs", "mls", "kaldi"]
)
def test_the_wrong_folder_is_named(tmp_path, corpus):
    with pytest.raises(ZooError, match=f"{tmp_path} is not"):
        prepare(corpus, tmp_path, tmp_path / "out")


def test_an4_keeps_its_official_test_set_and_no_speaker_is_shared(speech_data, tmp_path):
    splits = prepare("an4", speech_data / "an4", tmp_path)
    assert len(splits["train"]) + len(splits["dev"]) == 948 and len(splits["test"]) == 130
    assert sum(len(utterance.text.split()) for utterance in splits["test"]) == 773
    assert not speakers(tmp_path / "dev.jsonl") & speakers(tmp_path / "train.jsonl")
    assert "<s>" not in (tmp_path / "train.jsonl").read_text()


def test_the_command_writes_and_lists_each_manifest(cli, tmp_path):
    lay_out_librispeech(tmp_path, {"test-clean": "12"})
    code, out, _ = cli("prepare", "librispeech", tmp_path, tmp_path / "out")
    assert code == 0 and "test-clean.jsonl: 2 utterances" in out
    assert speakers(tmp_path / "out" / "test-clean.jsonl") == {"1", "2"}


def spoken(tmp_path, count, speaker=lambda number: None, file=lambda number: "a.wav"):
    rows = [
        {"id": n, "audio_filepath": file(n), "text": "x", "speaker": speaker(n)}
        for n in range(count)
    ]
    for name in {row["audio_filepath"] for row in rows}:
        record(tmp_path / name, 0.1)
    write_jsonl(tmp_path / "calls.json", rows)
    return tmp_path / "calls.json"


@pytest.mark.parametrize(
    ("speaker", "file", "group", "size"),
    [
        (lambda n: n % 25, lambda n: "a.wav", lambda x: x.speaker, 8),
        (lambda n: "Ann", lambda n: f"{n % 5}.wav", lambda x: x.audio.name, 20),
        (lambda n: None, lambda n: "a.wav", lambda x: x.id, 8),
    ],
    ids=["speakers", "recordings", "utterances"],
)
def test_dev_is_the_same_whole_groups_wherever_the_corpus_is(tmp_path, speaker, file, group, size):
    first, second = (
        prepare("nemo", spoken(tmp_path / x, 100, speaker, file), tmp_path / x) for x in "ab"
    )
    assert first.keys() == {"train", "dev"} and len(by_id(first)) == 100
    assert [x.id for x in first["dev"]] == [x.id for x in second["dev"]]
    assert len(first["dev"]) == size
    assert not set(map(group, first["dev"])) & set(map(group, first["train"]))


def test_a_large_corpus_gets_a_dev_set_of_bounded_size(tmp_path, monkeypatch):
    monkeypatch.setattr(splitting, "DEV_LIMIT", 3)
    assert len(prepare("nemo", spoken(tmp_path, 100), tmp_path)["dev"]) == 3


def test_a_split_is_a_sequence_over_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr(measuring, "CHUNK", 2)
    ((name, split),) = prepare("nemo", spoken(tmp_path, 5), tmp_path, splits="test").items()
    listed = list(read_manifest(tmp_path / "test.jsonl"))
    assert name == "test" and [x.id for x in listed] == list("01234") and list(split) == listed
    assert (len(split), split[-1], split[1:4:2]) == (5, listed[-1], listed[1:4:2])
    with pytest.raises(IndexError):
        split[5]


def test_bad_audio_is_named_and_the_rest_is_written(cli, tmp_path):
    record(tmp_path / "good.wav")
    write(tmp_path / "broken.wav", "not audio")
    rows = "good.wav,0,1\nbroken.wav,0,1\nmissing.wav,0,1\ngood.wav,7,1\n"
    table = write(tmp_path / "test.csv", "audio,offset,duration\n" + rows)
    code, out, err = cli("prepare", "csv", table, tmp_path)
    assert code == 1 and "test.jsonl: 1 utterances" in out
    assert all(x in err for x in ("broken.wav", "missing.wav", "7.0 s lies past", "Left out 3"))
    with pytest.raises(Incomplete) as raised:
        prepare("csv", table, tmp_path)
    assert by_id(raised.value.splits).keys() == {"good"}


@pytest.mark.parametrize("name", ["train.jsonl", "calls.json"])
def test_a_users_file_is_never_overwritten(tmp_path, name):
    row = {"audio_filepath": "a.wav"} | ({"id": "a", "audio": "a"} if name == "train.jsonl" else {})
    spoken(tmp_path, 5)
    write_jsonl(tmp_path / "train.jsonl", [row])
    before = (tmp_path / "train.jsonl").read_text()
    with pytest.raises(ZooError, match=r"train\.jsonl .*would be overwritten"):
        prepare("nemo", tmp_path / name, tmp_path)
    assert (tmp_path / "train.jsonl").read_text() == before


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (("timit",), "Choose from: aishell"),
        (("librispeech", "--split", "dev"), "Choose from: test-clean"),
        (("librispeech", "--column", "text=a"), "--column is for csv, tsv"),
        (("csv", "--column", "text"), "KEY=NAME"),
        (("folder", "--encoding", "ansi-ish"), "Unknown --encoding"),
    ],
)
def test_a_wrong_option_is_named(cli, tmp_path, arguments, reason):
    lay_out_librispeech(tmp_path, {"test-clean": "1"})
    code, _, err = cli("prepare", arguments[0], tmp_path, tmp_path / "out", *arguments[1:])
    assert code == 1 and reason in err
