import pytest

from zoo import ZooError
from zoo.text import (
    Bytes,
    Characters,
    Morphemes,
    Phonemes,
    SentencePieces,
    Words,
    find_tokenizer,
    read_lexicon,
)

LABELS = ["one two three", "你好，世界！ＡＢ", "book keeper"]


@pytest.mark.parametrize("units", [Characters(), SentencePieces(40), SentencePieces(40, "bpe")])
def test_a_stored_tokenizer_round_trips_and_lists_what_it_lacks(units, tmp_path):
    units.build(LABELS).save(tmp_path)
    tokenizer = find_tokenizer(tmp_path)
    for label in LABELS:
        assert tokenizer.decode(tokenizer.encode(label)) == label
        assert max(tokenizer.encode(label)) < tokenizer.size
    assert tokenizer.uncovered("one zoé") == {"z", "é"}


def test_too_few_pieces_is_a_clear_error():
    with pytest.raises(ZooError, match=r"SentencePieces\.size = 3"):
        SentencePieces(3).build(LABELS)


def stored(units, labels, folder):
    units.build(labels).save(folder)
    return find_tokenizer(folder)


def test_bytes_write_any_text_and_spell_whole_characters(tmp_path):
    tokenizer = stored(Bytes(), [], tmp_path)
    tokens = tokenizer.encode("a你好")
    assert tokens == [97, 228, 189, 160, 229, 165, 189] and not tokenizer.uncovered("é 世界")
    assert list(tokenizer.spell(tokens)) == [
        ("a", range(1)),
        ("你", range(1, 4)),
        ("好", range(4, 7)),
    ]
    assert "".join(text for text, _ in tokenizer.spell(tokens[2:-1])) == ""


def test_words_are_whole_and_chinese_ones_are_characters_unless_segmented(tmp_path):
    tokenizer = stored(Words(), ["book keeper", "你好世界"], tmp_path)
    for text, count in (("keeper book", 2), ("世界你好", 4), ("你好 book", 3)):
        assert len(tokens := tokenizer.encode(text)) == count and tokenizer.decode(tokens) == text
    assert tokenizer.uncovered("book books 们") == {"books", "们"}
    segmented = Words(segmented=True).build(["你好 世界"])
    assert segmented.size == 2 and segmented.decode(segmented.encode("世界你好")) == "世界你好"


def test_phonemes_come_from_each_words_first_entry_and_need_no_file_afterwards(tmp_path):
    lexicon = tmp_path / "lexicon.txt"
    lexicon.write_text(
        "READ R IY1 D\nREAD(2) R EH1 D\nit's IH1 T S\n银行 yin2 hang2\n行 xing2\n", "utf-8"
    )
    plain = Phonemes(str(lexicon), keep_stress=False).build([])
    tokenizer = stored(Phonemes(str(lexicon)), [], tmp_path)
    lexicon.unlink()
    assert tokenizer.decode(tokenizer.encode("It’s read.")) == "IH1 T S R IY1 D"
    assert tokenizer.decode(tokenizer.encode("银行行。")) == "yin2 hang2 xing2"
    assert plain.decode(plain.encode("read")) == "R IY D"
    assert tokenizer.uncovered("read reed") == {"reed"}


def test_morphemes_make_unseen_words_and_letters_spell_the_rest(tmp_path):
    lexicon = tmp_path / "lexicon.txt"
    lexicon.write_text(
        "undo un do\ndoing do + ing\nunsung un sung\nundoing un do ing\n朋友们 朋友 们", "utf-8"
    )
    tokenizer = stored(Morphemes(str(lexicon)), ["undo doing", "Undo 朋友们"], tmp_path)
    for text, count in (("undoing", 3), ("Undo dug", 5), ("朋友们友", 3)):
        assert len(tokens := tokenizer.encode(text)) == count and tokenizer.decode(tokens) == text
    assert tokenizer.uncovered("unsung god") == {"unsung"}
    lexicon.write_text("undo un do\nwent go ed\n")
    with pytest.raises(ZooError, match="line 2: 'go ed' does not spell 'went'"):
        Morphemes(str(lexicon)).build([])


@pytest.mark.parametrize(
    "text",
    [
        ";;; A comment\nCAT  K AE T # a pet\nCAT(2)  K AA T\n",
        "\ufeffcat\tK AE T\r\n\r\nCat\tK AA T\r\n",
        "cat 1.0 K AE T\ncat 0.25 K AA T\n",
        'My words;;\n;;\nPhones;Word;Note\nK AE T;cat;\n"K AA T";"cat";rare\n',
        "word,pronunciation\ncat,K,AE,T\ncat, K AA T,,\n",
    ],
)
def test_a_lexicon_reads_the_same_however_it_was_saved(text, tmp_path):
    (tmp_path / "lexicon").write_bytes(text.encode())
    entries = [(word, " ".join(parts)) for word, parts, _ in read_lexicon(tmp_path / "lexicon")]
    assert entries == [("cat", "K AE T"), ("cat", "K AA T")]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("cat K AE T\ndog\n", "line 2"),
        ("\n", "no words"),
        ("cat\tK AE T\tchecked\n", "line 1.*further column"),
        ("K AE T,cat\nAE T,at\n", "first column"),
        ("My lexicon\ncat K AE T\nact AE K T\ntack T AE K\n", "line 1.*title"),
    ],
)
def test_a_faulty_lexicon_is_named(text, reason, tmp_path):
    (tmp_path / "lexicon").write_text(text)
    with pytest.raises(ZooError, match=reason):
        Phonemes(str(tmp_path / "lexicon")).build([])
