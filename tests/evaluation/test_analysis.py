import csv
import json
import shutil

import pytest

from tests.helpers import write_jsonl
from zoo import ZooError
from zoo.evaluation import Evaluation, compare, score, update_report


def evaluation(*cases, **settings):
    rows = [
        {"id": f"u{n}", "reference": said, "text": heard, "duration": 3} | dict(*own)
        for n, (said, heard, *own) in enumerate(cases)
    ]
    return Evaluation(score(*zip(*(case[:2] for case in cases), strict=True)), rows, 1, **settings)


def rates(groups):
    return {x["name"]: (x["errors"], x["length"]) for x in groups}


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save_table(path, rows, delimiter=",", title=""):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        file.write(title)
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


def test_buckets_sum_their_utterances_by_duration_noise_and_any_tag():
    buckets = evaluation(
        ("a b", "a x", {"tags": {"accent": "Scots", "snr": "5 dB"}, "estimated_snr": 50}),
        ("a b c", "a b c", {"tags": {"accent": "scots", "mic": 2}, "estimated_snr": 25}),
        ("a", "", {"duration": 12, "language": "de", "tags": {"noise": "street"}}),
    ).analysis["buckets"]
    assert rates(buckets["duration"]) == {"2 to 5 s": (1, 5), "10 to 20 s": (1, 1)}
    assert rates(buckets["accent"]) == {"Scots": (1, 5), "(none)": (1, 1)}
    assert rates(buckets["noise"]) == {
        "0 to 10 dB": (1, 2),
        "20 to 30 dB, estimated": (0, 3),
        "street": (1, 1),
    }
    assert rates(buckets["language"])["de"] == (1, 1) and rates(buckets["mic"])["2"] == (0, 3)


def test_a_measure_is_cut_at_its_quartiles_and_speakers_are_not():
    cases = [("a", "a", {"tags": {"age": n, "speaker": str(n // 2)}}) for n in range(41)]
    buckets = evaluation(*cases).analysis["buckets"]
    assert list(rates(buckets["age"])) == ["under 10", "10 to 20", "20 to 30", "from 30"]
    assert len(buckets["speaker"]) == 21


def test_characters_drive_the_buckets_and_confusions_of_chinese():
    found = evaluation(("你好 世界", "你 好世间"), ("再见", "再 見")).analysis
    assert rates(found["buckets"]["duration"]) == {"2 to 5 s": (1, 6)}
    assert found["confusions"]["substitutions"] == [
        {"reference": "界", "hypothesis": "间", "count": 1}
    ]


def test_terms_numbers_and_names_are_right_only_if_whole():
    found = evaluation(
        ("We met Ada in New York twenty one times.", "we met ada in new work twenty one times"),
        ("Then New York paid forty. Later 7 left", "then new york paid forty two later 7 left"),
        terms=["New York", "ada", "unsaid"],
    ).analysis
    assert {x: (y["right"], y["said"]) for x, y in found["each_term"].items()} == {
        "New York": (1, 2),
        "ada": (1, 1),
    }
    assert [(found[x]["right"], found[x]["said"]) for x in ("terms", "numbers", "names")] == [
        (2, 3),
        (2, 3),
        (4, 5),
    ]


def test_a_number_goes_on_over_and_and_point():
    found = evaluation(
        ("one hundred and five", "one hundred and nine"), ("two point one and six",) * 2
    )
    assert (found.analysis["numbers"]["right"], found.analysis["numbers"]["said"]) == (2, 3)


def test_names_in_uncased_references_come_from_hypotheses_and_tags():
    found = evaluation(
        ("THEN I SAW JAGO", "Then I saw Jogo."), ("ask orbax", "ask or bax", {"names": ["Orbax"]})
    ).analysis
    assert (found["names"]["said"], found["suggested_categories"]["proper noun"]) == (2, 2)


def test_text_for_non_speech_is_counted():
    found = evaluation(("", "Thank you."), ("", ""), ("a", "a")).analysis["non_speech"]
    assert found == {"utterances": 2, "seconds": 6, "with_text": 1, "words": 2}


def test_drift_places_errors_and_lags_along_long_recordings():
    said = [f"w{n}" for n in range(100)]
    long = " ".join(said), " ".join(said[:85]), {"duration": 600, "lags": [[0.05, 0], [0.75, 0.4]]}
    parts = evaluation(long, ("a", "x")).analysis["drift"]
    assert [x["rate"] for x in parts] == [0] * 8 + [50, 100]
    assert (parts[0]["lag_ms"], parts[1]["lag_ms"], parts[7]["lag_ms"]) == (0, None, 400)


KINDS = {
    "proper noun": ("we saw Ada there", "we saw aida there"),
    "number": ("take forty steps", "take fourteen steps"),
    "accent": ("a b c", "a x c", {"tags": {"accent": "scots"}}),
    "overlapping speech": ("a b c", "a x c", {"tags": {"overlap": "TRUE", "accent": "none"}}),
    "noise": ("a b c", "a x c", {"estimated_snr": 4, "tags": {"overlap": False}}),
    "truncation": ("a b c d e", "a b"),
    "hallucination": ("a b", "a b thanks for watching"),
    "other": ("a b c", "a x c"),
}


def test_each_rule_suggests_its_own_category_alone(tmp_path):
    evaluation(*KINDS.values()).save(tmp_path)
    found = [(x["id"], x["category"], x["status"]) for x in table(tmp_path / "errors.csv")]
    assert found == [(f"u{n}", name, "suggested") for n, name in enumerate(KINDS)]


def test_the_sample_is_seeded_and_has_50_of_a_category(tmp_path):
    def sampled():
        return [x["id"] for x in table(tmp_path / "errors.csv")]

    (run := evaluation(*[KINDS["number"]] * 80)).save(tmp_path)
    first = sampled()
    run.save(tmp_path)
    assert len({*first}) == 50 and sampled() == first
    update_report(tmp_path, seed=1)
    assert len(sampled()) == 50 and {*sampled()} != {*first}


def test_corrections_load_back_from_a_spreadsheet_and_outlast_a_new_run(tmp_path, cli):
    (run := evaluation(*KINDS.values())).save(folder := tmp_path / "run")
    rows = table(folder / "errors.csv")
    rows[0]["category"], rows[1]["category"], rows[2]["category"] = "Numbers ", "homophone", ""
    save_table(tmp_path / "mine.csv", rows[::-1], ";", "My review\r\n\r\n")
    code, out, _ = cli("report", folder, "--categories", tmp_path / "mine.csv")
    assert (
        code == 0
        and "Corrected: 3 of 8" in out
        and "homophone" in (folder / "report.html").read_text()
    )
    assert run.save(folder)["error_sample"]["corrected"] == 3
    kept = [(x["category"], x["status"]) for x in table(folder / "errors.csv")[:3]]
    assert kept == [("number", "corrected"), ("homophone", "corrected"), ("", "corrected")]
    assert not list(folder.glob("errors-*"))

    before = (folder / "errors.csv").read_bytes()
    evaluation(("a", "b")).save(folder)
    assert [x.read_bytes() for x in folder.glob("errors-*")] == [before]
    with pytest.raises(ZooError, match="corrects errors that"):
        update_report(folder, categories=tmp_path / "mine.csv")


def test_a_users_own_column_is_never_lost(tmp_path):
    evaluation(KINDS["number"]).save(tmp_path)
    save_table(
        tmp_path / "errors.csv", [x | {"note": "mumbled"} for x in table(tmp_path / "errors.csv")]
    )
    update_report(tmp_path)
    assert [table(x)[0]["note"] for x in tmp_path.glob("errors-*")] == ["mumbled"]


def test_a_formula_stays_text_in_the_csv(tmp_path):
    rows = [{"id": "=1+1", "reference": "@a 5 -b", "text": '@a =HYPERLINK("x") -b'}]
    Evaluation(score(["a"], ["b"], "none"), rows, 1).save(tmp_path)
    (row,) = table(tmp_path / "errors.csv")
    assert [row[x] for x in ("id", "before", "hypothesis", "after")] == [
        "'=1+1",
        "'@a",
        '\'=HYPERLINK("x")',
        "'-b",
    ]


def test_compare_points_out_numbers_and_names_that_got_worse(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = "so we paid Ada forty for the old red car"
    evaluation(*[(said, "oh he laid ada forty for a old red car")] * 12).save("old")
    evaluation(*[(said, "so we paid aida fourteen for the old red car")] * 12).save("new")
    evaluation(("other", "other")).save("other")
    code, out, _ = cli("compare", "old", "new", "other")
    assert code == 0 and "WER -20.00 points" in out and ": better" in out
    assert "numbers got worse: from 12 to 0" in out and "names got worse" in out
    assert "other cannot be tested" in out
    assert compare(["old", "new"]).differences["new"].p_value < 0.002
    assert json.loads(cli("compare", "old", "old", "--json")[1])["notes"] == []


def test_a_folder_of_the_first_format_is_compared_and_reported(tmp_path):
    results = {
        "wer": 50.0,
        "cer": 33.3,
        "words": 2,
        "normalizer": "basic",
        "metric": "wer",
        "format_version": 1,
    }
    row = {"id": "a", "text": "a x", "reference": "a b", "language": "en", "duration": 1.0}
    write_jsonl(tmp_path / "old" / "hypotheses.jsonl", [row])
    (tmp_path / "old" / "results.json").write_text(json.dumps(results))
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    assert update_report(tmp_path / "new")["confusions"]["substitutions"][0]["hypothesis"] == "x"
    assert "+0.00 points" in str(compare([tmp_path / "old", tmp_path / "new"]))


def test_any_systems_transcripts_get_a_folder_with_the_manifests_tags(tmp_path, cli):
    rows = [{"id": "a", "audio": "a.wav", "text": "a b", "Accent": "scots"}]
    manifest = write_jsonl(tmp_path / "ref.jsonl", rows)
    heard = write_jsonl(tmp_path / "hypotheses.jsonl", [{"id": "a", "text": "a x"}])
    assert cli("score", manifest, heard, "--output-dir", tmp_path / "run")[0] == 0
    results = json.loads((tmp_path / "run" / "results.json").read_text())
    assert rates(results["buckets"]["accent"]) == {"scots": (1, 2)}
    evaluation(("a", "b")).save(tmp_path / "model")
    assert (
        "a model's evaluation"
        in cli("score", manifest, heard, "--output-dir", tmp_path / "model")[2]
    )
    assert "would be overwritten" in cli("score", manifest, heard, "--output-dir", tmp_path)[2]
