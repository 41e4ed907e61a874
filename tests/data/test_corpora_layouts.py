"""Small mock-ups of the public corpora."""

import shutil

import pytest

from tests.data.test_corpora import by_id, record, write
from tests.helpers import HELLO
from zoo import ZooError
from zoo.data import prepare


def test_aishell_keeps_its_spaces_and_leaves_out_what_it_does_not_transcribe(tmp_path):
    root = tmp_path / "data_aishell"
    for split, speaker in (("train", "S0002"), ("dev", "S0724"), ("test", "S0764")):
        record(root / "wav" / split / speaker / f"BAC009{speaker}W0122.wav", 0.5)
    record(root / "wav/train/S0002/BAC009S0002W0001.wav")
    lines = (f"BAC009{speaker}W0122 而 对 楼市 \n" for speaker in ("S0002", "S0724", "S0764"))
    write(root / "transcript/aishell_transcript_v0.8.txt", "".join(lines))
    splits = prepare("AISHELL-1", tmp_path, tmp_path / "out")
    (found,) = splits["train"]
    assert (found.text, found.speaker, found.language) == ("而 对 楼市", "S0002", "zh")
    assert found.duration == 0.5
    assert [splits[name][0].speaker for name in ("dev", "test")] == ["S0724", "S0764"]


def lay_out_common_voice(root, locale, splits=("train", "dev", "test")):
    header = "client_id\tpath\tsentence_id\tsentence\tup_votes\tage\tgender\taccents\tlocale\n"
    for split in splits:
        rows = ""
        for number, text in enumerate(['"Well, he said.', '"Yes."']):
            (root / locale / "clips").mkdir(parents=True, exist_ok=True)
            shutil.copy(HELLO, root / locale / "clips" / (clip := f"{locale}_{split}{number}.mp3"))
            rows += f"{split}{number}\t{clip}\tf00\t{text}\t2\t\tfemale\tScottish\t{locale}\n"
        write(root / locale / f"{split}.tsv", header + rows)
    write(root / locale / "clip_durations.tsv", f"clip\tduration[ms]\n{locale}_train0.mp3\t1250\n")


@pytest.mark.parametrize("name", ["commonvoice", "common_voice", "Common-Voice"])
def test_common_voice_keeps_quotes_tags_and_stated_durations(tmp_path, name):
    lay_out_common_voice(tmp_path / "cv-corpus-20.0", "en", ("train", "dev", "test", "validated"))
    splits = prepare(name, tmp_path, tmp_path / "out")
    first, second = splits["train"]
    assert splits.keys() == {"train", "dev", "test"}
    assert (first.text, second.text) == ('"Well, he said.', '"Yes."')
    assert first.duration == 1.25 != second.duration > 1
    assert (first.speaker, first.language) == ("train0", "en")
    assert first.tags == {"accent": "Scottish", "gender": "female"}


def test_common_voice_locales_are_joined_unless_some_are_chosen(tmp_path):
    for locale in ("de", "zh-CN", "zh-TW"):
        lay_out_common_voice(tmp_path, locale, ["test"])

    def languages(wanted):
        splits = prepare("cv", tmp_path, tmp_path / "out", language=wanted)
        return {utterance.language for utterance in splits["test"]}

    assert languages(None) == {"de", "zh-CN", "zh-TW"}
    assert languages("zh_tw,German") == {"de", "zh-TW"}
    with pytest.raises(ZooError, match=r"'zh-HK'.*de, zh-CN, zh-TW"):
        languages("zh-HK")


def test_a_common_voice_delta_release_is_training_data(tmp_path):
    lay_out_common_voice(tmp_path, "en", ["validated", "other"])
    splits = prepare("commonvoice", tmp_path / "en", tmp_path / "out")
    assert by_id(splits).keys() == {"en_validated0", "en_validated1"} and len(splits["dev"]) == 1


def test_fleurs_gives_raw_text_and_a_code_that_the_normalizers_know(tmp_path):
    for locale in ("cmn_hans_cn", "en_us"):
        record(tmp_path / locale / "audio/test/77.wav")
        write(
            tmp_path / locale / "test.tsv", "305\t77.wav\t你好。\t你 好\t你 | 好 |\t12000\tMALE\n"
        )
    (found,) = prepare("fleurs", tmp_path, tmp_path / "out", language="zh")["test"]
    assert (found.text, found.language, found.duration) == ("你好。", "zh", 0.75)
    assert found.tags == {"locale": "cmn_hans_cn", "sentence_id": "305", "gender": "male"}
    write(tmp_path / "en_us/test.tsv", "305\t77.wav\tHello.\n")
    with pytest.raises(ZooError, match=r"test\.tsv, line 1: FLEURS has 7 columns"):
        prepare("fleurs", tmp_path / "en_us", tmp_path / "out")


def test_mls_takes_durations_from_segments_only_where_the_ids_agree(tmp_path):
    root = tmp_path / "mls_polish_opus"
    write(root / "metainfo.txt", " SPEAKER | GENDER | PARTITION\n  48  |  F  | test | A | title\n")
    write(root / "test/transcripts.txt", "48_7_000000\tżółw\n48_7_000001\tdwa słowa\n")
    write(root / "test/segments.txt", "48_7_000000\tx.mp3\t401.76\t402.5\n48_7_000009\ty\t0\t9\n")
    for number in "01":
        record(tmp_path / "a.wav").rename(write(root / f"test/audio/48/7/48_7_00000{number}.opus"))
    first, second = prepare("mls", tmp_path, tmp_path / "out", language="pl")["test"]
    assert (first.text, first.language, first.speaker) == ("żółw", "pl", "48")
    assert (first.duration, second.duration, first.tags) == (0.74, 1, {"gender": "female"})
