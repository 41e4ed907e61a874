import pytest

from zoo import ZooError
from zoo.text import Characters, SentencePieces, find_tokenizer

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
