import gzip
import json
import math
import os
import subprocess
from collections import Counter

import numpy as np
import pytest

import zoo
from zoo.errors import ZooError
from zoo.lm import Ngram, NgramLm, ngram, perplexity, read_sentences, write_arpa

RANDOM = np.random.default_rng(0)
CORPUS = [
    " ".join(f"w{n}" for n in RANDOM.zipf(1.5, RANDOM.integers(1, 9)) % 300) for _ in range(600)
]
SMALL = """\\data\\
ngram 1=5
ngram 2=3
ngram 3=1

\\1-grams:
-2\t<unk>
-99\t<s>\t-0.5
-1\t</s>
-0.7\ta\t-0.25
-0.9\tb\t-0.125

\\2-grams:
-0.3\t<s> a\t-0.1
-0.4\ta a
-0.2\tb </s>

\\3-grams:
-0.05\t<s> a b

\\end\\
"""


def log10_scores(lm, sentences):
    encoded = [[number for number, _ in lm.encode(text)] for text in sentences]
    return [x.sum() / math.log(10) for x in lm.unit_scores(encoded)]


@pytest.mark.parametrize(
    "saved",
    [
        SMALL,
        "\ufeffA title\r\n\r\n" + SMALL.replace("\n", "\r\n").replace("\t", "  "),
        SMALL.upper(),
    ],
)
def test_a_pruned_model_backs_off_as_the_format_says(tmp_path, saved):
    (path := tmp_path / "small.arpa").write_bytes(saved.encode())
    expected = [-0.3 - 0.05 - 0.2, -0.3 - 0.1 - 0.4 - 0.25 - 1, -0.5 - 2 - 0.9 - 0.2, -0.5 - 1]
    assert log10_scores(zoo.load_lm(path), ["A, b!", "a a", "c b", ""]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("\\end\\", "", "line 21: .end. should follow"),
        ("2=3", "2=4", "line 18: there are fewer 2-grams"),
        ("2=3", "2=2", "line 16: by the counts"),
        ("a a", "a c", "line 15: 'c' is not among"),
        ("-0.4", "-0,4", "line 15: '-0,4"),
        ("<s> a b", "b a b", "'b a b', but not"),
        ("\\data\\", "", "not an ARPA model"),
    ],
)
def test_a_damaged_file_is_refused_by_its_line(tmp_path, old, new, cause):
    (path := tmp_path / "bad.arpa").write_text(SMALL.replace(old, new))
    with pytest.raises(ZooError, match=cause):
        NgramLm.read(path)


@pytest.mark.parametrize(
    ("how", "corpus"),
    [
        (Ngram(3), CORPUS),
        (Ngram(3, smoothing="witten-bell"), CORPUS),
        (Ngram(3, "characters"), ["ab a"]),
    ],
)
def test_probabilities_sum_to_one_after_any_history_through_a_file(tmp_path, how, corpus):
    write_arpa(tmp_path / "lm.arpa.gz", how.build(corpus))
    lm = NgramLm.read(tmp_path / "lm.arpa.gz")
    assert lm.units == how.units
    for history in ([], [4], [4, 5], [5, 1, 4]):
        scores = lm.unit_scores([[*history, n] for n in lm.numbers.values()])
        assert sum(math.exp(x[-2]) for x in scores) == pytest.approx(1, abs=1e-5)


def test_kneser_ney_is_chen_and_goodmans_recursion():
    padded = [("<s>", *text.split(), "</s>") for text in CORPUS]
    seen = {
        n: Counter(x[i : i + n] for x in padded for i in range(len(x) - n + 1)) for n in (1, 2, 3)
    }
    counts = {3: seen[3]}
    for n in (1, 2):
        contexts = Counter(gram[1:] for gram in seen[n + 1])
        counts[n] = {x: contexts[x] or count for x, count in seen[n].items() if x != ("<s>",)}

    def probability(gram):
        if not gram:
            return 1 / (len(counts[1]) + 1)
        having, lower = Counter(counts[len(gram)].values()), probability(gram[1:])
        base = having[1] / (having[1] + 2 * having[2])
        cuts = [0, *(k - (k + 1) * base * having[k + 1] / having[k] for k in (1, 2, 3))]
        rivals = [count for x, count in counts[len(gram)].items() if x[:-1] == gram[:-1]]
        own, spare = counts[len(gram)].get(gram, 0), sum(cuts[min(x, 3)] for x in rivals)
        return (own - cuts[min(own, 3)] + spare * lower) / sum(rivals) if rivals else lower

    texts = [*CORPUS[:3], "w1 unseen w2 w1 w1 w7"]
    words = [("<s>", *text.split(), "</s>") for text in texts]
    expected = [
        sum(math.log10(probability(x[max(n - 2, 0) : n + 1])) for n in range(1, len(x)))
        for x in words
    ]
    lm = NgramLm.of(Ngram(3).build(CORPUS))
    assert log10_scores(lm, texts) == pytest.approx(expected, abs=1e-4)
    found, units = perplexity(lm, texts), sum(map(len, words)) - len(words)
    assert (found.units, found.unknown) == (units, 1)
    assert found.perplexity == pytest.approx(10 ** (-sum(expected) / units), 1e-4)


def test_a_large_file_is_parsed_once_and_a_damaged_cache_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path))
    monkeypatch.setattr(ngram, "CACHED_BYTES", 0)
    (path := tmp_path / "small.arpa").write_text(SMALL)
    expected = NgramLm.read(path).score(["a b c"])
    next(tmp_path.rglob("2.npy")).write_bytes(b"")
    assert NgramLm.read(path).score(["a b c"]) == expected
    monkeypatch.delattr(ngram.arpa, "read_arpa")
    assert NgramLm.read(path).score(["a b c"]) == expected


def test_wrapped_prose_is_cut_into_sentences_and_other_lines_stay(tmp_path):
    prose = 'It was Mr. Smith who\r\ncame. "Why?" she\r\nasked.\r\n\r\n'
    (path := tmp_path / "text.txt").write_bytes(
        f"\ufeff{prose}one two\nthree\n\nA cat. A dog.\nEnd.".encode()
    )
    expected = [
        "It was Mr. Smith who came.",
        '"Why?"',
        "she asked.",
        "one two",
        "three",
        "A cat. A dog.",
        "End.",
    ]
    assert list(read_sentences(path)) == expected


SHARED = ["arpa/100.lm.gz", "arpa/turtle.lm", "arpa/turtle.ug.lm", "an4/etc/an4.lm"]
KENLM = """
import json, sys, kenlm
print(json.dumps([*map(kenlm.Model(sys.argv[1]).score, json.load(sys.stdin))]))
"""
RECORDED = dict(
    zip([*SHARED, "ours"], [-2702.361, -2109.781, -1938.602, -781.766, -2443.397], strict=True)
)
"""KenLM 0.3.0's total for the sentences of `walks`."""


def walks(lm):
    """Sentences that follow the model's longest n-grams, and leave them."""
    words, random = [*lm.vocabulary, "zzz"], np.random.default_rng(0)
    grams = [[words[n] for n in x] for x in lm.sections[-1].grams]
    picks = (
        [*grams[a], words[b], *grams[c]]
        for a, b, c in random.integers((len(grams), len(words), len(grams)), size=(200, 3))
    )
    return [" ".join(x for x in pick if x not in ("<s>", "</s>", "<unk>")) for pick in picks]


def in_kenlms_form(path):
    """It takes no preamble, only tabs, and at least two orders."""
    text = (gzip.open if path.suffix == ".gz" else open)(path, "rt").read()
    lines, order = text[text.rindex("\\data\\") :].splitlines(), 0
    for place, fields in enumerate(map(str.split, lines)):
        if lines[place].endswith("-grams:"):
            order += 1
        elif order and len(fields) > 1:
            lines[place] = "\t".join(
                [fields[0], " ".join(fields[1 : order + 1]), *fields[order + 1 :]]
            )
    text = "\n".join(lines) + "\n"
    if order == 1:
        text = text.replace("\n\n\\1-", "\nngram 2=0\n\n\\1-").replace(
            "\\end", "\\2-grams:\n\n\\end"
        )
    return text


@pytest.mark.parametrize("name", RECORDED)
def test_scores_are_kenlms(request, tmp_path, name):
    if name == "ours":
        write_arpa(path := tmp_path / "ours.arpa", Ngram(4).build(CORPUS))
    else:
        path = request.getfixturevalue("speech_data") / name
    sentences = walks(zoo.lm.read_arpa(path))
    found = log10_scores(NgramLm.read(path), sentences)
    if python := os.environ.get("ZOO_LM_PEERS"):
        if name != "ours":
            (tmp_path / "plain.arpa").write_text(in_kenlms_form(path))
        command = [python, "-c", KENLM, str(next(tmp_path.glob("*.arpa")))]
        theirs = json.loads(subprocess.check_output(command, input=json.dumps(sentences).encode()))
        assert found == pytest.approx(theirs, abs=1e-4)
    assert sum(found) == pytest.approx(RECORDED[name], abs=0.01)
