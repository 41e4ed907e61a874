import gzip
import json

import jiwer
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from zoo import ZooError
from zoo.data import read_transcripts
from zoo.evaluation import paired_test, score, score_hotwords
from zoo.text import get_normalizer
from zoo.text.labels import in_script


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


def test_hotword_recall_counts_whole_phrases():
    found = score_hotwords(["new york or b", "b"], ["new work or b", "b"], [["new york", "b"], []])
    assert found.recall == 50 and score_hotwords(["a"], ["b"], [["b"]]).recall is None


SENTENCES = st.lists(st.sampled_from(["a", "an", "b", "é", "it's"]), max_size=12).map(" ".join)


@given(st.lists(st.tuples(SENTENCES.filter(bool), SENTENCES), min_size=1, max_size=6))
def test_the_totals_are_jiwers(pairs):
    said, heard = map(list, zip(*pairs, strict=True))
    ours = vars(score(said, heard, "none"))
    for rate, prefix, process in (
        ("wer", "", jiwer.process_words),
        ("cer", "character_", jiwer.process_characters),
    ):
        theirs = process(said, heard)
        s, d, i = (ours[prefix + kind] for kind in ("substitutions", "deletions", "insertions"))
        assert ours[rate] == pytest.approx(100 * getattr(theirs, rate))
        assert s + d + i == theirs.substitutions + theirs.deletions + theirs.insertions
        assert d - i == theirs.deletions - theirs.insertions


def test_a_two_hour_transcript_is_scored_whole():
    said = [f"w{n % 997}" for n in range(20_000)]
    heard = ["x" if n % 50 == 0 else word for n, word in enumerate(said) if n % 100 != 7]
    result = score([" ".join(said)], [" ".join(heard)])
    assert (result.substitutions, result.deletions, result.interval) == (400, 200, None)


def test_each_han_character_and_each_latin_word_counts_once():
    result = score(["我喜欢 Python 和JAX"], ["我 喜欢python和 Flax"])
    assert (result.metric, result.words, result.substitutions) == ("mer", 6, 1)
    assert result.mer == result.error == pytest.approx(100 / 6) and "MER 16.67%" in str(result)


@pytest.mark.parametrize(
    ("references", "name"),
    [
        (["你好", "hello", "世界"], "chinese"),
        (["hello", "world", "你好"], "basic+chinese"),
        (["これは本です", "東京"], "basic"),
        (["hello", ""], "basic"),
    ],
)
def test_the_default_normalizer_follows_the_references(references, name):
    assert score(references, references).normalizer == name


def test_chinese_among_other_languages_gets_its_own_normalizer_alone():
    result = score(["3 men", "we ran", "十五个"], ["三 men", "we ran", "15 個"])
    assert (result.words, result.substitutions) == (7, 1)


@pytest.mark.parametrize(
    "forms",
    [
        ("２０１１年８月", "二〇一一年八月", "两千零一十一年 8 月", "二零一一年八月。"),
        ("3.5%", "百分之三点五", "３．５％"),
        ("房间302", "房间三零二", "房間三百零二"),
        ("13800138000", "幺三八零零幺三八零零零", "一三八 零零一三 八零零零"),
        ("20,000元", "2万元", "两万元"),
        ("气温-5度", "气温负五度"),
        ("1/3", "三分之一"),
        ("5000年", "五千年"),
        ("他穿著外套", "他穿着外套"),
        ("1.5万元", "一万五千元", "一点五万元", "¥15,000"),
        ("2024-12-05", "二零二四年十二月五日"),
        ("3-5天，10-20%", "三到五天百分之十到二十"),
        ("25℃，3:2", "二十五摄氏度三比二"),
        ("10:30", "十点三十"),
        ("ＧＰＵ，很快！", "gpu 很快"),
    ],
)
def test_chinese_forms_of_one_text_are_equal(forms):
    assert len({*map(get_normalizer("chinese"), forms)}) == 1


def test_chinese_numbers_that_differ_stay_apart_and_words_are_left_alone():
    chinese = get_normalizer("chinese")
    assert len({*map(chinese, ["3.5", "35", "53", "305", "-35", "35%"])}) == 6
    assert chinese("一起一一对应，千万三四十") == "一起一一对应千万三四十"


@given(st.text("零一二十百千万亿点两年幺0129.,:/%- a", max_size=24))
def test_any_numerals_are_normalized_to_no_digits(text):
    assert not {*get_normalizer("chinese")(text)} & {*"0129"}


def test_mandarin_scores_0_against_its_other_forms(speech_data):
    text = (speech_data / "fleurs" / "fleurs-zh-1883.txt").read_text(encoding="utf-8").strip()
    spelt = text
    for digits, read in {
        "2011": "二〇一一",
        "2017": "二零一七",
        "15": "十五",
        "8": "八",
        "3": "三",
    }.items():
        spelt = spelt.replace(digits, read)
    punctuated = text.replace("米", "米。").replace("但", "，但") + "！"
    forms = [in_script(text, "traditional"), text.replace(" ", ""), punctuated, spelt]
    result = score([text] * 4, forms)
    assert text not in forms and (result.normalizer, result.cer, result.wer) == ("chinese", 0, 0)


def test_the_interval_is_scipys_bootstrap():
    random = np.random.default_rng(0)
    errors = random.binomial(lengths := random.integers(1, 30, 400), random.beta(1, 6, 400))
    heard = ["x " * k + "a " * (n - k) for k, n in zip(errors, lengths, strict=True)]
    expected = stats.bootstrap(
        (errors, lengths),
        lambda x, y, axis: 100 * x.sum(axis) / y.sum(axis),
        paired=True,
        method="percentile",
        random_state=0,
    ).confidence_interval
    assert score(["a " * n for n in lengths], heard).interval == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize(("wins", "losses"), [(9, 1), (12, 8), (5, 5)])
def test_with_single_errors_the_paired_test_is_the_sign_test(wins, losses):
    first, second = ["x"] * wins + ["a"] * (losses + 20), ["a"] * (wins + 20) + ["x"] * losses
    gap = paired_test(["a"] * len(first), first, second)
    expected = stats.binomtest(wins, wins + losses).pvalue
    assert gap.p_value == pytest.approx(expected, abs=0.012)
    assert gap.interval[0] <= gap.points == 100 * (losses - wins) / len(first) <= gap.interval[1]


def test_the_command_tests_against_a_baseline_and_refuses_a_repeated_id(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, word in {"ref": "a", "good": "a", "bad": "x"}.items():
        (tmp_path / name).write_text("".join(f"u{n} {word} b\n" for n in range(12)))
    gap = json.loads(cli("score", "ref", "good", "--baseline", "bad", "--json")[1])["difference"]
    assert gap["points"] == -50 and gap["p_value"] < 0.002
    (tmp_path / "good").write_text("u1 a\nu1 b\n")
    code, _, err = cli("score", "ref", "good")
    assert code == 1 and "'u1' appears twice" in err
