import gzip
import json

import pytest

from zoo import ZooError
from zoo.data import read_transcripts
from zoo.evaluation import Evaluation, score, score_hotwords


def test_the_rate_is_over_the_corpus():
    assert score(["a", "a b c d e f g h i"], ["x", "a b c d e f g h i"]).wer == 10


def test_an_empty_reference_counts_its_insertions():
    result = score(["a b", ""], ["a b", "x"])
    assert (result.wer, result.insertions, result.utterances) == (50, 1, 2)


def test_each_kind_of_error_is_counted():
    result = score({"u": "A b c d e."}, {"u": "a x c e f g"})
    assert (result.substitutions, result.deletions, result.insertions, result.words) == (1, 1, 2, 5)
    assert score(["Ab cd"], ["ab cd"], "none").cer == 20


def test_unspaced_scripts_are_scored_by_character_without_spaces():
    result = score(["你好，世界"], ["你 好世间"])
    assert (result.metric, result.error) == ("cer", 25)


def test_missing_and_extra_ids_are_errors():
    with pytest.raises(ZooError, match=r"no hypothesis: b\..*no reference: c"):
        score({"a": "", "b": ""}, {"a": "", "c": ""})


def test_a_published_score_is_reproduced(speech_data):
    sides = (speech_data / "scoring" / f"test-clean.{side}.tsv" for side in ("ref", "hyp"))
    result = score(*map(read_transcripts, sides), normalizer="none")
    assert (result.words, result.substitutions, result.insertions, result.deletions) == (
        52576,
        1501,
        195,
        225,
    )


def test_text_stays_text_in_the_report(tmp_path):
    row = {"id": "<i>", "reference": "a b", "text": "a <script>", "duration": 1}
    Evaluation(score(["a b"], [row["text"]], "none"), [row], 1).save(tmp_path, model="<u>")
    page = (tmp_path / "report.html").read_text()
    assert (
        "<del>b</del> <ins>&lt;script&gt;</ins>" in page and "<i>" not in page and "<u>" not in page
    )


def test_listed_and_other_words_score_as_le_et_al_publish(speech_data):
    folder = speech_data / "scoring"
    said, heard = (read_transcripts(folder / f"test-clean.{x}.tsv") for x in ("ref", "hyp"))
    with gzip.open(folder / "test-clean.biasing.jsonl.gz") as file:
        lists = {row["id"]: row["rare_words"] for row in map(json.loads, file)}
    found = score_hotwords(*([x[name] for name in said] for x in (said, heard, lists)), "none")
    assert (found.listed_wer, found.other_wer) == pytest.approx((14.08, 2.37), abs=0.005)


def test_a_hotword_that_is_written_more_often_than_said_is_a_false_trigger():
    found = score_hotwords(
        ["a b", "new york"], ["a b b", "New York, c"], [["b"], ["new york", "c"]]
    )
    assert (found.false_triggers, found.false_trigger_rate, found.listed_words) == (2, 100, 3)
