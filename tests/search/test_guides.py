import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo import search
from zoo.errors import ZooError
from zoo.lm import Ngram, NgramLm, ngram_guide
from zoo.lm.ngram import name_of
from zoo.search import Beam, Hotwords, Phrases, Pieces, Spelled, WordList
from zoo.search.edges import Edges
from zoo.text.hotwords import as_hotwords
from zoo.text.lexicon import read_words
from zoo.text.spelling import spell

BYTES = [bytes([byte]) for byte in range(256)]
PIECES = Pieces.of(BYTES)


@jax.jit
def _read(guide, tokens, count):
    state = jax.lax.fori_loop(
        0, count, lambda n, x: guide.advance(x, tokens[n, None]), guide.start(1, 64)
    )
    return guide.finish(state)


def verdict(guide, tokens):
    tokens = list(tokens.encode() if isinstance(tokens, str) else tokens)
    found = _read(guide, np.pad(tokens, (0, 64 - len(tokens))).astype(np.int32), len(tokens))
    return jax.tree.map(lambda x: x.item(), found)


def bonus(phrases, text):
    return verdict(Spelled(PIECES, Hotwords.of([Phrases.of(phrases)])), text).score


def test_the_hash_table_finds_each_edge_and_no_other():
    keys = np.unique(np.random.default_rng(0).integers(1, 90, (6000, 2)), axis=0)
    for count in (0, 1, 30, 2000):
        edges = Edges.empty(count).adding(np.column_stack([keys[:count], 1 + np.arange(count)]))
        expected = (1 + np.arange(len(keys))) * (np.arange(len(keys)) < count)
        assert np.array_equal(edges.follow(*keys.T), expected)
    assert np.array_equal(edges.follow(*jnp.array(keys.T)), expected)


@pytest.mark.parametrize(
    ("phrases", "text", "letters"),
    [
        ({"a b c": 1}, "A B A B C", 3),
        ({"a b c": 1}, "a b a b", 0),
        ({"cat": 1}, "cats scat ca", 0),
        ({"Cat": 2, "dog": -1}, '"CAT," dog. cat', 9),
        ({"new york": 1, "york": 1, "new": 1}, "New-York", 14),
        ({"o'neil": 1}, "'O’Neil' oneil o neil", 5),
        ({"桥下": 1}, "橋下", 6),
        ({"Éclair": 1}, "éclair", 6),
        ({"北京": 1, "jax": 1}, "在北北京用JAX吧", 9),
    ],
)
def test_hotwords_earn_their_letters_only_as_whole_words(phrases, text, letters):
    assert bonus(phrases, text) == letters


def test_a_long_list_dilutes_its_bonus():
    assert bonus({f"w{n}": 1 for n in range(1280)}, "w12") == pytest.approx(3 * 0.1**0.3)


WORDS = st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=3).map(tuple)


@given(st.sets(WORDS, min_size=1, max_size=5), st.lists(WORDS, max_size=5))
def test_every_occurrence_of_every_phrase_counts(phrases, parts):
    words = sum(parts, ())
    spans = (words[a:b] for a, b in itertools.combinations(range(len(words) + 1), 2))
    expected = sum(len("".join(span)) for span in spans if span in phrases)
    assert bonus({" ".join(x): 1 for x in phrases}, " ".join(words)) == expected


@given(st.text("aB' .中é\u0e01\u0e34😀", max_size=10))
def test_the_device_spells_as_the_host_does(text):
    guide = Spelled(PIECES, WordList.of([text, "z"]))
    padded = jax.tree.map(lambda x: np.pad(x, (0, 64 - len(x))) if x.dtype == bool else x, guide)
    edges = guide.reader.edges.slots.reshape(-1, 3)
    reader = padded.reader.replace(edges=Edges.empty(64).adding(edges[edges[:, 2] > 0]))
    assert verdict(guide.replace(reader=reader), text).score == 0
    assert verdict(guide.replace(reader=reader), text + "q").score < 0


def test_spelling_keeps_inner_apostrophes_and_thai_marks():
    assert spell("'Tis  well-known!") == spell("tis well known") != spell("tis we'll known")
    assert "".join(map(chr, spell("กิน中a"))) == "กิ น 中 a"


CORPUS = ["the cat sat", "it's the cat's hat", "北京 is a hat"]


@pytest.mark.parametrize("units", ["words", "characters"])
def test_an_upper_case_lm_scores_any_tokens_as_it_scores_their_text(units):
    built = Ngram(3, units).build(CORPUS)
    lm = NgramLm.of(
        built._replace(vocabulary=[x if x[0] == "<" else x.upper() for x in built.vocabulary])
    )
    pieces = [
        b" The",
        b" c",
        b"at",
        b"'s",
        b",",
        b" zoo",
        b".",
        b"\xe5\x8c",
        b"\x97\xe4\xba\xac",
        b"",
        b" ",
    ]
    guide = ngram_guide(lm, pieces, 2.0, 0.5)
    for tokens in ([0, 1, 2, 3, 4, 5, 6], [7, 8, 10, 9, 2, 1], []):
        text = b"".join(pieces[token] for token in tokens).decode()
        expected, length = NgramLm.of(built).score([text])[0], lm.count(text) - 1
        found = verdict(guide, tokens)
        assert found.parts == {"lm": pytest.approx(expected, abs=1e-4), "length": length}
        assert found.score == pytest.approx(2 * expected + length / 2, abs=1e-3)


def test_an_arpa_score_of_minus_one_adds_minus_ln_10(tmp_path):
    path = tmp_path / "one.arpa"
    path.write_text("\\data\\\nngram 1=3\n\\1-grams:\n0 </s>\n-99 <s>\n-1.0 YES\n\\end\\\n")
    guide = ngram_guide(NgramLm.read(path), BYTES, 1.0)
    assert verdict(guide, "yes").score == pytest.approx(-math.log(10))
    assert -20 < verdict(guide, "no").score < -math.log(10)  # It has no <unk>, and forbids nothing.


def test_an_lm_of_subwords_reads_tokens_and_refuses_another_models():
    pieces = [b" a", b"b", b"\xe4"]
    lm = NgramLm.of(
        Ngram(2, "subwords").build(["01", "021"], lambda x: [name_of(pieces[int(n)]) for n in x])
    )
    expected = lm.unit_scores([[lm.numbers[x] for x in ("▁a", "\\xe4", "b")]])[0].sum()
    assert verdict(ngram_guide(lm, pieces, 1.0), [0, 2, 1]).score == pytest.approx(expected)
    with pytest.raises(ZooError, match="another model's subwords"):
        ngram_guide(lm, BYTES, 1.0)


def heard(*frames, alphabet):
    """Each frame lists its symbols, from the likeliest down. The blank is last."""
    return np.array([[[-2.0 * x.index(s) if s in x else -30 for s in alphabet] for x in frames]])


def test_a_lexicon_allows_only_its_words():
    logits = heard("kc", "a", "t", " ", "a", "-", "t", alphabet="acjkt -")
    guide = Spelled(Pieces.of([x.encode() for x in "acjkt "]), WordList.of(["Cat", "at", "katt"]))
    found = search.ctc_beam_search(logits, np.array([7]), Beam(8, 1), guide)
    assert "".join("acjkt "[x] for x in found.tokens[0, : found.lengths[0]]) == "cat at"


def test_phones_become_words_and_an_lm_chooses_among_homophones():
    words, lm = ["to", "two", "tomb", "me"], NgramLm.of(Ngram(2).build(["to me", "me two"]))
    lexicon = search.Pronunciations.of({(0, 1): [0, 1], (0, 1, 2): [2], (2, 3): [3]}, 4)
    guide = search.Pronounced(lexicon, ngram_guide(lm, [f" {x}".encode() for x in words], 1.0))
    logits = np.concatenate([heard(*x, alphabet="tumi-") for x in ("tumi", "mitu", "tum-")])
    found = jax.device_get(search.ctc_beam_search(logits, np.full(3, 4), Beam(8, 1), guide))
    written = [
        lexicon.words_of(x[:n].tolist()) for x, n in zip(found.tokens, found.lengths, strict=True)
    ]
    assert [[words[n] for n, _ in row] for row in written] == [
        ["to", "me"],
        ["me", "two"],
        ["tomb"],
    ]


def test_each_row_has_its_own_hotwords_and_credit_does_not_crowd_out_the_truth():
    logits = heard("ab", "ba", "ab", "c", alphabet="abc-").repeat(2, 0)
    lists = [Phrases.of({"bac": 1}), Phrases.of({"bab" + "a" * 5: 1, "baa" + "b" * 5: 1})]
    guide = Spelled(Pieces.of([b"a", b"b", b"c"]), Hotwords.of(lists, 5.0))
    found = search.ctc_beam_search(logits, np.full(2, 4), Beam(2, 1), guide)
    written = [
        "".join("abc"[t] for t in x[:n]) for x, n in zip(found.tokens, found.lengths, strict=True)
    ]
    assert written == ["bac", "abac"]


@pytest.mark.parametrize(
    "saved",
    [
        "Route 66\nSmith John\t2.5\n",
        "\ufeffMy list\r\n\r\nPhrase;Weight\r\nRoute 66;\r\n;\r\nSmith John;2,5\r\n",
        'hotword,boost\n"Route 66",1\nSmith John, 2.5\n',
        "id\tweight\tphrase\n1\t\tRoute 66\n2\t25e-1\tSmith John",
        "# names\nRoute 66\nSmith  John :2.5",
    ],
)
def test_a_hotword_file_reads_alike_however_it_was_saved(tmp_path, saved):
    (path := tmp_path / "hotwords.txt").write_bytes(saved.encode())
    assert as_hotwords(path) == {"Route 66": 1, "Smith John": 2.5}


@pytest.mark.parametrize(
    ("saved", "cause"), [("a\nb, c", "line 2: A line has one"), ("a\t20", "from -10 to 10")]
)
def test_an_ambiguous_hotword_file_is_refused(tmp_path, saved, cause):
    (path := tmp_path / "hotwords.txt").write_text(saved)
    with pytest.raises(ZooError, match=cause):
        as_hotwords(path)


@pytest.mark.parametrize(
    "saved", ["cat\r\n\r\ndog\r\n", "CAT  K AE T\nDOG(2)  D AO G\n", "cat,\ndog,\n"]
)
def test_a_word_list_is_a_lexicon_too(tmp_path, saved):
    (path := tmp_path / "words.txt").write_bytes(saved.encode())
    assert read_words(path) == ["cat", "dog"]
