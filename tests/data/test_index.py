import numpy as np
import pytest

from tests.helpers import HELLO, index_of, write_jsonl
from zoo import ZooError
from zoo.data import Batching, Filters, catalog, indexing
from zoo.data.catalog import Catalog
from zoo.data.labelling import Labeller
from zoo.data.pipeline import Pipeline
from zoo.data.plan import Plan
from zoo.data.sources import DataSource
from zoo.text import Bytes, SentencePieces


def row(name, text, **keys):
    return {"id": name, "audio": str(HELLO), "text": text} | keys


def ids(index):
    return [index[number].id for number in range(len(index))]


def test_unusable_clips_are_reported_and_never_cut(tmp_path, caplog):
    rows = [
        row("good", "ONE", offset=1.0, duration=2700),
        row("no speech", "", duration=0.1),
        row("long", "one"),
        row("unlabelled", None, offset=1.0),
        row("foreign", "één", offset=1.0),
        row("lost", "one", audio="lost.wav", duration=1.0),
    ]
    assert index_of(tmp_path, rows).tokens.tolist() == [3, 0]
    for unusable in rows[2:]:
        assert f": {unusable['id']} (" in caplog.text


def test_each_filter_counts_what_it_removes(tmp_path):
    texts = {
        "fine": "Hello there.",
        "silent": "",
        "chinese": "我今天用了 app 来打车",
        "slow": "Hi",
        "fast": "Hello there. " * 9,
        "upper": "HELLO THERE",
        "lower": "привет всем",
    }
    web = [row(x, text, offset=n / 10, duration=2) for n, (x, text) in enumerate(texts.items())]
    web.append(row("short", "Hey", duration=0.3))
    books = [row("again", "Hello, there", duration=2), row("book", "HELLO THERE", duration=1)]
    filters = Filters(0.5, 3, 30, duplicates=True, machine_made=True, trusted=("corpus1",))
    index = index_of(
        tmp_path, web, books, labeller=Labeller(str, Bytes().build([]), 9), filters=filters
    )
    assert ids(index) == ["fine", "silent", "chinese", "book"] and index.seconds == [6, 1]
    assert index.left_out == {
        "are shorter than 0.5 s": 1,
        "have a speaking rate under 3 characters a second": 1,
        "have a speaking rate over 30 characters a second": 1,
        "look machine-made, being all upper or all lower case": 2,
        "are duplicates": 1,
    }


def test_held_out_lines_are_not_trained_on(tmp_path):
    index = index_of(tmp_path, [row(f"u{n}", "a", duration=1) for n in range(50)], hold_out=True)
    held = [utterance.id for utterance in index.held_out]
    assert len(held) == 3 and sorted(held + ids(index)) == sorted(f"u{n}" for n in range(50))


@pytest.fixture
def large(monkeypatch, tmp_path):
    """Makes a few thousand lines a large corpus, of many blocks and chunks."""
    for module in (catalog, indexing):
        monkeypatch.setattr(module, "LARGE", 500)
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(catalog, "BLOCK_BYTES", 60_000)
    monkeypatch.setattr("zoo.data.columns.CHUNK", 700)
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefgh"), random.integers(1, 9))) for _ in range(300)]
    texts = (" ".join(random.choice(words, random.integers(1, 30))) for _ in range(3000))
    return [row(f"u{n}", text, duration=0.02) for n, text in enumerate(texts)]


def test_a_sample_of_a_large_corpus_has_every_character_and_language(large, tmp_path):
    large[1234]["text"], large[2345]["language"] = "ñ", "de-AT"
    found = Catalog.of(write_jsonl(tmp_path / "train.jsonl", large), tmp_path / "scratch")
    sample = [utterance.id for utterance in found.utterances(found.sample(500))]
    assert len(sample) < 550 and {"u1234", "u2345"} <= {*sample}
    assert found.languages[found.rows["language"][2345]] == "de"


def test_estimated_token_counts_leave_room_for_every_clip_and_little_more(large, tmp_path):
    tokenizer = SentencePieces(100).build(x["text"] for x in large)
    index = index_of(tmp_path, large, labeller=Labeller(str, tokenizer, 9))
    exact = np.array([len(tokenizer.encode(index[n].text)) for n in range(len(index))])
    assert sorted(ids(index)) == sorted(x["id"] for x in large) and (index.tokens != exact).any()
    assert exact.max() <= index.tokens.max() < 1.4 * exact.max()


def test_a_clip_of_a_large_corpus_that_cannot_be_used_is_counted_when_it_is_met(large, tmp_path):
    large[777]["audio"] = "lost.wav"
    index = index_of(tmp_path, large)
    plan = Plan(index.samples, index.tokens, Batching(seconds=8), 16_000, 0)
    number = ids(index).index("u777")
    step = next(n for n in range(plan.steps_per_epoch) if number in plan[n].clips)
    batch, (failure,) = Pipeline(index, plan, 16_000, 0).load(step)
    assert (
        "lost.wav" in failure and batch.lost.sum() == 1 == len(plan[step].clips) - batch.real.sum()
    )


@pytest.mark.parametrize("beside", [True, False])
def test_a_catalog_is_kept_until_its_manifest_changes(large, tmp_path, monkeypatch, beside):
    path, scratch = write_jsonl(tmp_path / "train.jsonl", large), tmp_path / "scratch"
    catalog.catalog_if_large(path) if beside else Catalog.of(path, scratch)
    with monkeypatch.context() as patch:
        patch.delattr(catalog, "_build")
        assert len(Catalog.of(path, scratch)) == 3000
    assert (tmp_path / "cache" / "catalogs").exists() != beside
    assert len(Catalog.of(write_jsonl(path, large[:900]), scratch)) == 900


@pytest.mark.parametrize(
    ("change", "reason"), [({"id": "u7"}, "line 8"), ({"offset": -1}, "offset")]
)
def test_a_fault_in_a_later_block_names_its_line(large, tmp_path, change, reason):
    large[2500] |= change
    with pytest.raises(ZooError, match=f"line 2501: .*{reason}"):
        index_of(tmp_path, large)


@pytest.mark.parametrize("ending", ["\r\n", "\r", "\n\n \n"])
def test_a_byte_order_mark_and_line_ends_make_no_difference(tmp_path, ending):
    path = write_jsonl(tmp_path / "train.jsonl", [row(name, "é") for name in "abc"])
    path.write_bytes(path.read_text().replace("\n", ending).encode("utf-8-sig"))
    found = Catalog.of(path, tmp_path / "scratch")
    assert [x.id for x in found.utterances(np.array([0, 2]))] == ["a", "c"]


def test_a_weight_is_told_from_a_version_and_from_a_folders_own_name(tmp_path):
    (tmp_path / "a:2").mkdir()
    assert DataSource.parse(tmp_path / "a:2") == (str(tmp_path / "a:2"), None)
    assert DataSource.parse(tmp_path / "b:0.5") == (str(tmp_path / "b"), 0.5)
    assert DataSource.parse("tfds:librispeech:2.1.0") == ("tfds:librispeech:2.1.0", None)
    assert DataSource.parse("tfds:librispeech:2.1.0:3") == ("tfds:librispeech:2.1.0", 3)
    with pytest.raises(ZooError, match="above 0"):
        DataSource.parse("b:0")
