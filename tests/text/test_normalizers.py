import pytest

from zoo.text import LabelTransform, get_normalizer, is_unspaced, join_texts

basic, english = get_normalizer("basic"), get_normalizer("whisper-english")


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ("Hello, WORLD!", "hello world"),
        ("Don’t 'quote' well-known", "don't quote well known"),
        ("3.5 or -5, at 10:30; 50%.", "3.5 or -5 at 10:30 50%"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया"),
        ("สวัสดีครับ", "สวัสดีครับ"),
        ("Cafe\u0301 STRASSE Straße İyi", "café strasse strasse iyi"),
        ("你好，世界。", "你好 世界"),
        ("ONE TWO THREE", "one two three"),
    ],
)
def test_basic_changes_only_case_and_punctuation(raw, expected):
    assert basic(raw) == expected


def test_whisper_english_keeps_to_openais_rules():
    assert english("forty two") == english("42") != english("4.2")
    assert english("The cause, kinda sorta, dunno") == "the cause kinda sorta dunno"
    assert english("Mr. Smith won't colour") == "mister smith will not color"


def test_the_label_transform_sets_case_punctuation_and_script():
    assert LabelTransform()("It's  Groß, OK?") == "it's groß ok"
    assert LabelTransform("upper", "keep")("a, b") == "A, B"
    assert LabelTransform("keep", "keep", "simplified")("語音識別。") == "语音识别。"
    assert LabelTransform(script="traditional")("语音") == "語音"


def test_unspaced_scripts_are_recognised_and_joined_without_spaces():
    assert is_unspaced(["我用 Python 写"]) and not is_unspaced(["the sign 中 means middle"])
    assert join_texts(["你好。", "", "世界", "and", "more"]) == "你好。世界 and more"
