"""One written form for Chinese: Simplified characters, and numbers as they are read out."""

import unicodedata

import regex

from zoo.text.labels import in_script

NUMERALS = "零一二三四五六七八九十百千万亿"
MOST_DIGITS = 16
_DIGITS = NUMERALS[:10]
_READ, _WRITTEN = str.maketrans("0123456789", _DIGITS), str.maketrans(_DIGITS, "0123456789")
_HAN, _KANA = regex.compile(r"\p{Han}"), regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_OTHER_NUMERALS = {
    r"(?<=\p{Han})\s+(?=\p{Han})": "",
    r"[〇○]": "零",
    "两": "二",
    "著": "着",  # Traditional writes both as 著, and only the sense tells which is meant.
    r"(?<=[0-9])\s*°C": "摄氏度",
    f"幺(?=幺*[{_DIGITS}])|(?<=[{_DIGITS}]幺*)幺": "一",
    r"(?<=[0-9]),(?=[0-9]{3}(?![0-9]))": "",
    r"(?<![0-9])([0-9]{4})[-/]0?([0-9]{1,2})[-/]0?([0-9]{1,2})(?![0-9])": r"\1年\2月\3日",
    rf"¥\s*({_NUMBER})": r"\1元",
    r"(?<![0-9.-])([0-9]{1,3})[-~]([0-9]{1,3})\s*%": r"百分之\1到\2",
    r"(?<![0-9A-Za-z-])([0-9]{1,3})[-~]([0-9]{1,3})(?![0-9-])": r"\1到\2",
    rf"(?<![0-9A-Za-z])[-−](?={_NUMBER})": "负",
    rf"({_NUMBER})\s*%": r"百分之\1",
    r"(?<![0-9/])([0-9]+)/([0-9]+)(?![0-9/])": r"\2分之\1",
    r"(?<![0-9:])([0-9]{1,2}):00(?![0-9:])": r"\1点",
    r"(?<![0-9:])([0-9]{1,2}):([0-5][0-9])(?![0-9:])": r"\1点\2",
    r"(?<=[0-9]):(?=[0-9](?![0-9]))": "比",
}
_READ_DIGITS = regex.compile(f"(?<![{NUMERALS}点])[{_DIGITS}]{{3,}}+(?![{NUMERALS}])")
_READ_YEAR = regex.compile(f"(?<![{NUMERALS}])[一二]千[{_DIGITS}十百]*(?=年)")
_SCALED = regex.compile(
    rf"(?<![{NUMERALS}0-9.])([0-9]+|[{_DIGITS}])[.点]([0-9{_DIGITS}]{{1,4}})([万亿])(?![万亿])"
)
"""As 1.5万, which is also read 一万五千."""
_WRITTEN_NUMBER = regex.compile(r"([0-9]+)((?:\.[0-9]+)*)(?=(\s*年)?)")


def has_han(text: str) -> bool:
    return not text.isascii() and bool(_HAN.search(text))


def has_kana(text: str) -> bool:
    return not text.isascii() and bool(_KANA.search(text))


def standard_form(text: str) -> str:
    """Numbers become Chinese numerals, which leaves most references as they are.

    Those with two readings, such as 302 and a year, go through digits to get one of them.
    """
    text = in_script(unicodedata.normalize("NFKC", text), "simplified")
    for pattern, replacement in _OTHER_NUMERALS.items():
        text = regex.sub(pattern, replacement, text)
    text = _READ_YEAR.sub(_year_in_digits, text)
    text = _READ_DIGITS.sub(lambda found: f" {found[0].translate(_WRITTEN)} ", text)
    text = _SCALED.sub(_multiplied_out, text)
    return _WRITTEN_NUMBER.sub(_read_out, text)


def _year_in_digits(found: regex.Match[str]) -> str:
    import cn2an

    try:
        return f" {cn2an.cn2an(found[0], 'normal')}"
    except (ValueError, KeyError):  # A recogniser may write numerals that make no number.
        return found[0]


def _multiplied_out(found: regex.Match[str]) -> str:
    whole, decimals, unit = found.groups()
    return (
        " "
        + (whole + decimals.ljust(4, "0")).translate(_WRITTEN).lstrip("0").zfill(1)
        + "0000" * (unit == "亿")
        + " "
    )


def _read_out(found: regex.Match[str]) -> str:
    import cn2an

    whole, decimals, year = found.groups()
    is_code = whole[0] == "0" or (len(whole) >= 7 and not whole.endswith("00"))
    by_digit = (
        is_code
        or len(whole) > MOST_DIGITS
        or (year and len(whole) == 4 and whole < "3" and not decimals)
    )
    spoken = whole.translate(_READ) if by_digit else cn2an.an2cn(whole)
    return spoken + decimals.translate(_READ).replace(".", "点")
