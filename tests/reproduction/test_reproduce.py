import csv
import re
import shutil

import pytest
import soundfile

import zoo
from tests.helpers import ROOT, TINY, digit_rows
from zoo.reproduction import plans, read_entries
from zoo.training import read_config, shipped_configs


@pytest.fixture
def own(tmp_path, tiny_run, monkeypatch):
    """A file of entries, and the example digits laid out as LibriSpeech."""
    monkeypatch.chdir(tmp_path)
    rows = iter(digit_rows("train"))
    for split in "test-clean", "train-clean-5", "dev-clean":
        (chapter := tmp_path / "corpora" / "LibriSpeech" / split / split / "1").mkdir(parents=True)
        for n, row in zip(range(10), rows, strict=False):
            samples = zoo.audio.read_audio(
                zoo.audio.Clip(row["audio"], row.get("offset", 0), row.get("duration"))
            )
            soundfile.write(chapter / f"{split}-{n}.flac", samples, 16_000)
            with (chapter / "1.trans.txt").open("a") as file:
                print(f"{split}-{n} {row['text']}", file=file)
    shutil.copy(TINY, tmp_path)
    (tmp_path / "mine.toml").write_text(f"""
        [recipes]
        tiny = {{ config = "tiny.gin", corpus = "librispeech" }}
        [digits]
        corpus = "librispeech"
        split = "test-clean"
        utterances = 10
        normalizer = "basic"
        [digits.entries]
        given = {{ model = "{tiny_run}", published = 12.5, source = "=A | B" }}
        """)
    return tmp_path / "mine.toml"


def test_every_family_and_recipe_has_an_entry_and_a_row_in_the_docs(cli):
    entries, page = read_entries(), (ROOT / "docs" / "accuracy.md").read_text()
    configs = {stage.config for entry in entries.values() for stage in entry.stages}
    assert configs == {x for x in shipped_configs() if re.match("an4|fsdd|librispeech", x)}
    assert all(read_config(x).steps for x in configs)
    code, out, _ = cli("reproduce")
    assert code == 0 and re.search(r"conformer/l-other +test-other +4.3 +not yet run", out)
    for name, entry in entries.items():
        if entry.has_run:
            row = re.search(rf"^\| `{re.escape(name)}`.*", page, re.MULTILINE)[0]
            assert entry.published is None or f"{entry.published:g}" in row


def test_the_download_is_stated_and_nothing_is_done_in_a_dry_run(cli, tmp_path):
    code, out, _ = cli(
        "reproduce", "conformer/s-clean", "an4/tandem", "--workdir", tmp_path, "--dry-run"
    )
    assert code == 0 and "Downloads: 61 GB" in out and "test-other" not in out
    assert "an4/gmm_mono, an4/gmm_triphone, an4/dnn_hmm, an4/tandem" in out
    assert not list(tmp_path.iterdir())


def test_a_table_is_written_with_intervals_and_a_second_run_does_no_work(own, cli, monkeypatch):
    code, out, err = cli("reproduce", own, "--source", "corpora", "--workdir", "work")
    assert (
        code == 0
        and err.startswith("Downloads: none")
        and "12.50" in out
        and "above published" in out
    )
    with (own.parent / "work" / "mine.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert (
        float(row["95% from"]) <= float(row["Ours"]) <= float(row["95% to"])
        and row["Source"] == "'=A | B"
    )
    assert (
        f"| {row['Ours']} |" in (page := (own.parent / "work" / "mine.md").read_text())
        and r"A \| B" in page
    )

    limited = zoo.reproduce(str(own), "work", limit=2).rows[0]
    assert limited.note == "not comparable: --limit 2" and limited.results["utterances"] == 2
    assert (own.parent / "work" / "mine.md").read_text() == page
    monkeypatch.setattr(plans, "evaluate", None)
    assert cli("reproduce", own, "--workdir", "work")[:2] == (0, out)


def test_part_of_a_split_is_not_comparable_and_one_failure_spares_the_rest(own, cli):
    text = own.read_text().replace("utterances = 10", "utterances = 2620")
    own.write_text(text.replace("given =", 'lost = { model = "./no/such/model" }\ngiven ='))
    code, out, err = cli("reproduce", own, "--source", "corpora", "--workdir", "work")
    assert (
        code == 1
        and "digits/lost: " in err
        and "failed" in out
        and "has 10 of 2620 utterances" in out
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("an4/rnt --workdir w", "an4/rnnt"),
        ("an4", "--workdir"),
        ("fsdd --workdir w", "--source"),
        ("an4 --workdir w --source lost", "not a folder"),
        ("librispeech --workdir w --set A.b=1", "has none"),
        ("an4/best --workdir w --set A.b=1", "A"),
        ("conformer --workdir w", "accelerators"),
    ],
)
def test_a_mistake_is_named_before_any_download(cli, tmp_path, monkeypatch, line, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("zoo.data.corpora.downloads._fetch", None)
    code, _, err = cli("reproduce", *line.split())
    assert code == 1 and message in err and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("published", "publishd", "publishd"),
        ("12.5", '"12,5"', "cannot be"),
        ('split = "test-clean"', "", "needs split"),
        ("given =", '"../x" =', "folder's"),
        ("[digits.entries]", "", "GROUP.entries"),
        ("[digits]", "[digits", "not valid TOML"),
    ],
)
def test_a_faulty_entry_is_named(own, old, new, message):
    own.write_text(own.read_text().replace(old, new))
    with pytest.raises(zoo.ZooError, match=message):
        read_entries(own)
