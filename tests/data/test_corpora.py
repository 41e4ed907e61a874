import shutil

import pytest

from tests.helpers import HELLO
from zoo import ZooError
from zoo.data import prepare, read_manifest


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


@pytest.mark.parametrize("corpus", ["an4", "librispeech"])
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
