"""Each fault gives a clear message and loses nothing, and no file breaks a parser."""

import errno
import gzip
import os
import shutil
import signal
from pathlib import Path

import huggingface_hub.errors
import jax
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import zoo
from tests.helpers import HELLO, ROOT, TINY
from zoo import ZooError, files
from zoo.audio.filters import mel_filters
from zoo.data import read_manifest, read_transcripts
from zoo.evaluation.corrections import read_corrections
from zoo.reproduction import read_entries
from zoo.storage.checkpoints import saved_steps
from zoo.text import read_lexicon
from zoo.text.corpus import read_sentences
from zoo.text.hotwords import read_hotwords
from zoo.training.meter import Meter

ARPA = "\\data\\\nngram 1=3\nngram 2=1\n\n"
ARPA += "\\1-grams:\n-1\t<s>\t-0.5\n-1\t</s>\n-1\ta\t0\n\n\\2-grams:\n-0.2\t<s> a\n\n\\end\\\n"


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


def test_a_full_disk_names_the_file_and_leaves_the_earlier_one(
    cli, tiny_run, tmp_path, monkeypatch
):
    def write_half(path, text, **_):
        path.write_bytes(text[:1].encode())
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (tmp_path / "hello.txt").write_text("earlier")
    monkeypatch.setattr(Path, "write_text", write_half)
    code, _, err = cli("transcribe", HELLO, "--model", tiny_run, "--output-dir", tmp_path)
    assert code == 1 and f"{tmp_path / 'hello.txt'}: No space left" in err
    assert [x.read_text() for x in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("blocked", ["", "filters traces ngrams lm catalogs"])
def test_a_cache_that_cannot_be_written_is_done_without(blocked, tmp_path, monkeypatch):
    """A file stands in each folder's way, since no permission would stop root."""
    for name in blocked.split() or [""]:
        (path := tmp_path / "cache" / name).parent.mkdir(exist_ok=True)
        path.touch()
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("zoo.lm.ngram.CACHED_BYTES", 0)
    (tmp_path / "a.arpa").write_text(ARPA)
    assert mel_filters.__wrapped__(8000, 64, 4).shape == (33, 4)
    assert zoo.load_lm(tmp_path / "a.arpa").score(["a"])[0] == pytest.approx(-1.2 * 2.302585)
    assert zoo.inference.traces.kept(lambda x: 2 * x)(1.5) == 3


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (huggingface_hub.errors.LocalEntryNotFoundError("offline"), "not cached, and no answer"),
        (RuntimeError("peer closed connection"), "Run it again"),
        (PermissionError(errno.EROFS, "Read-only file system"), "HF_HOME"),
    ],
)
def test_a_download_that_fails_says_what_to_do(cli, error, message, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", failing(error))
    code, _, err = cli("transcribe", HELLO, "--model", "someone/model")
    assert code == 1 and "someone/model" in err and message in err


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: 90 GiB\nmore"), 1, "--batch-size"),
        (MemoryError(), 1, "Out of memory"),
        (KeyboardInterrupt(), 130, "Interrupted"),
    ],
)
def test_running_out_of_memory_and_ctrl_c_get_one_line(
    cli, tiny_run, error, status, message, monkeypatch
):
    monkeypatch.setattr("zoo.inference.head_engine.HeadEngine.listen", failing(error))
    code, _, err = cli("transcribe", HELLO, "--model", tiny_run)
    assert code == status and message in err and len(err.strip().splitlines()) == 1


@pytest.mark.slow
def test_ctrl_c_saves_the_step_and_a_truncated_checkpoint_gives_way(
    cli, tiny_run, tmp_path, monkeypatch
):
    workdir, add = shutil.copytree(tiny_run, tmp_path / "run"), Meter.add
    command = "train", TINY, "--workdir", workdir, "--steps", 23
    with monkeypatch.context() as patch:
        patch.setattr(Meter, "add", lambda *x: signal.raise_signal(signal.SIGINT) or add(*x))
        assert cli(*command)[0] == 130 and saved_steps(workdir)[-2:] == [20, 21]
    for path in (workdir / "checkpoints" / "21" / "variables").rglob("d/*"):
        path.write_bytes(path.read_bytes()[:10])
    code, _, err = cli(*command)
    assert code == 1 and "is damaged" in err and "from step 20" in err


def test_a_folder_stands_for_its_recordings(cli, tiny_run, tmp_path):
    for name in "a/录音 1.flac", "b/录音 1.flac", "b/notes.txt", "b/.hidden.flac":
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(HELLO, tmp_path / "in" / name)
    assert (
        cli("transcribe", tmp_path / "in", "--model", tiny_run, "--output-dir", tmp_path / "out")[0]
        == 0
    )
    assert sorted(str(x.relative_to(tmp_path)) for x in tmp_path.glob("out/*/*")) == [
        "out/a/录音 1.txt",
        "out/b/录音 1.txt",
    ]
    assert "no audio or video" in cli("transcribe", tmp_path / "out", "--model", tiny_run)[2]


def test_an_endless_line_or_text_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LONGEST_LINE", 1000)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"u1 a\n" + b"a" * 2000))
    with pytest.raises(ZooError, match="line 2: it has over 1,000"):
        read_transcripts(tmp_path / "a.gz")
    with pytest.raises(ZooError, match="1,000,000 characters"):
        zoo.evaluation.score(["a " * 500_001], ["a"])


PARSERS = {
    "a.jsonl": (
        lambda x: list(read_manifest(x)),
        '{"id": "a", "audio": "a.wav", "text": "x", "offset": 1.5}\n',
    ),
    "a.txt": (read_transcripts, "u1 a b\nu2\tc\n"),
    "a.trn": (read_transcripts, "a b (u1)\n"),
    "a.csv": (read_transcripts, 'Title\nid,text\nu1,"a, b"\n'),
    "hot.txt": (read_hotwords, 'phrase,weight\n"new york",2\nb: 1.5\n'),
    "a.dict": (read_lexicon, ";;; note\nread R IY D\nread(2) 0.5 R EH D\n"),
    "a.arpa": (lambda x: zoo.load_lm(x).score(["a b"]), ARPA),
    "prose.txt": (lambda x: list(read_sentences(x)), "One. Two\nthree!\n\n“Four”\n"),
    "errors.csv": (read_corrections, "category,suggested,key\nnoise,number,k1\n"),
    "a.toml": (
        read_entries,
        "".join((ROOT / "configs" / "reproduce.toml").read_text().partition("[fsdd.")[1:]),
    ),
    "clips.csv": (
        lambda x: zoo.data.prepare("csv", x, x.parent / "out"),
        f"file;text;start;end\n{HELLO};a;0,5;0:02\n",
    ),
}
SCRAPS = st.sampled_from(
    [*"\n\r\t ,;|:\"'\\(){}[]=.-#09e\0\ufeff字²", "nan", "1e999", "null", "9" * 30, ""]
).map(str.encode)
EDITS = st.lists(
    st.tuples(st.integers(0, 999), st.integers(0, 6), SCRAPS | st.binary(max_size=2)),
    min_size=1,
    max_size=4,
)


@pytest.mark.parametrize("name", PARSERS)
@settings(
    max_examples=int(os.environ.get("ZOO_FUZZ", 60)),
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(edits=EDITS)
def test_a_mangled_file_is_read_or_refused_by_a_message(name, tmp_path, edits):
    parse, content = PARSERS[name][0], PARSERS[name][1].encode()
    for share, removed, added in edits:
        place = share % (len(content) + 1)
        content = content[:place] + added + content[place + removed :]
    (tmp_path / name).write_bytes(content)
    try:
        parse(tmp_path / name)
    except ZooError as error:
        assert str(error)
