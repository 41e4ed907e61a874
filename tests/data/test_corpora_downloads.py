"""Downloads, from a server on this machine."""

import hashlib
import http.server
import io
import tarfile
import threading
from dataclasses import replace
from pathlib import PurePath

import pytest

from tests.helpers import HELLO
from zoo import ZooError
from zoo.data import prepare
from zoo.data.corpora import downloads

PUBLISHED = downloads.archives


def packed(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as tar:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def librispeech(split):
    chapter = f"LibriSpeech/{split}/1/9"
    files = {f"{chapter}/1-9.trans.txt": b"1-9-0 HI\n", f"{chapter}/1-9-0.flac": HELLO.read_bytes()}
    return packed(files)


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Every archive's address leads here, and has the checksum of what is in `files`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(name := self.path[1:])
            self.send_response(200 if name in server.files else 404)
            self.end_headers()
            self.wfile.write(server.files.get(name, b"")[: server.cut_at])

        def log_message(self, *arguments):
            pass

    def local(archive):
        name = PurePath(archive.url).name
        checksum = hashlib.sha256(server.files.get(name, b"")).hexdigest()
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        return replace(archive, url=url, checksum=checksum)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(
        downloads, "archives", lambda corpus: {k: local(x) for k, x in PUBLISHED(corpus).items()}
    )
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked, server.cut_at = {}, [], None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_only_the_chosen_splits_are_fetched_and_each_only_once(server, cli, tmp_path):
    server.files = {f"{split}.tar.gz": librispeech(split) for split in ("dev-clean", "test-clean")}
    command = ("prepare", "librispeech", tmp_path / "in", tmp_path / "out", "--download")
    assert "test-clean.jsonl: 1 utterances" in cli(*command, "--split", "test-clean")[1]
    (tmp_path / "in/test-clean.tar.gz").unlink()
    code, out, err = cli(*command, "--split", "test-clean,dev-clean")
    assert code == 0 and len(out.splitlines()) == 2 and err.count("Unpacking") == 1
    assert server.asked == ["test-clean.tar.gz", "dev-clean.tar.gz"]


@pytest.mark.parametrize(
    ("corpus", "reason"),
    [
        ("librispeech", r"--split: .*train-other-500 \(30.6 GB\)"),
        ("mls", r"--language: .*english \(651 GB\)"),
        ("fleurs", "--language: af_za"),
        ("commonvoice", "not for commonvoice"),
    ],
)
def test_nothing_large_is_fetched_unasked(server, tmp_path, corpus, reason):
    with pytest.raises(ZooError, match=reason):
        prepare(corpus, tmp_path, tmp_path / "out", download=True)
    assert not server.asked


@pytest.mark.parametrize(
    ("corpus", "language", "name"),
    [
        ("mls", "pl", "mls_polish_opus"),
        ("fleurs", "zh-CN", "cmn_hans_cn"),
        ("an4", "", "an4_sphere"),
    ],
)
def test_a_failed_download_names_its_address(tmp_path, corpus, language, name):
    with pytest.raises(ZooError, match=f"Cannot download http://127.0.0.1.*/{name}.tar.gz: 404"):
        prepare(corpus, tmp_path, tmp_path / "out", download=True, language=language)


def test_a_download_that_is_cut_short_leaves_nothing(server, tmp_path):
    server.files, server.cut_at = {"dev-clean.tar.gz": librispeech("dev-clean")}, 1000
    with pytest.raises(ZooError, match="does not match"):
        prepare("librispeech", tmp_path, tmp_path / "out", download=True, splits="dev-clean")
    assert not list(tmp_path.iterdir())


def test_an_archive_cannot_write_outside_its_folder(server, tmp_path):
    server.files = {"an4_sphere.tar.gz": packed({"an4/etc/x": b"", "../../outside": b""})}
    with pytest.raises(ZooError, match="Cannot unpack"):
        prepare("an4", tmp_path / "in", tmp_path / "out", download=True)
    assert {path.name for path in tmp_path.rglob("*")} == {"in", "an4_sphere.tar.gz"}


def test_aishells_inner_archives_are_unpacked_from_one_already_there(server, tmp_path):
    files = {
        "data_aishell/wav/S1.tar.gz": packed({"test/S1/u.wav": HELLO.read_bytes()}),
        "data_aishell/transcript/aishell_transcript_v0.8.txt": "u 你好\n".encode(),
    }
    server.files = {"data_aishell.tgz": packed(files)}
    (tmp_path / "data_aishell.tgz").write_bytes(server.files["data_aishell.tgz"])
    for source in (tmp_path, tmp_path / "data_aishell"):
        assert prepare("aishell", source, tmp_path / "out", download=True)["test"][0].text == "你好"
    assert not server.asked


def test_every_archive_has_a_whole_checksum():
    found = {corpus: PUBLISHED(corpus) for corpus in downloads.PLACES}
    assert [len(found[corpus]) for corpus in ("librispeech", "mls", "fleurs")] == [8, 8, 102]
    sums = (x.checksum.split(":") for archives in found.values() for x in archives.values())
    assert all(len(bytes.fromhex(x)) == hashlib.new(kind).digest_size for kind, x in sums)
