from pathlib import Path

import pytest

from zoo import ZooError
from zoo.data import Utterance, read_manifest, read_transcripts, write_manifest

LINE = '{"id": "a", "audio": "x/a.wav", "text": "Hi", "accent": "Scots"}'


@pytest.mark.parametrize(
    "content",
    [
        LINE,
        f"\ufeff{LINE}\r\n\r\n",
        f"\n  {LINE}  \r",
        LINE.replace('"id"', '"ID"').replace('"text"', '"Text "'),
        LINE.replace("}", ', "offset": "0.0", "speaker": NaN, "language": null}'),
        LINE.replace("x/", "x\\\\"),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, content):
    (path := tmp_path / "m.jsonl").write_bytes(content.encode())
    assert list(read_manifest(path)) == [
        Utterance("a", tmp_path / "x/a.wav", "Hi", tags={"accent": "Scots"})
    ]


def test_a_written_manifest_keeps_empty_text_apart_from_none(tmp_path):
    utterances = [
        Utterance("1", Path("/a"), "", 1.5, 2, "zh", "s", {"snr": 3}),
        Utterance("2", Path("/b")),
    ]
    write_manifest(tmp_path / "m.jsonl", utterances)
    assert list(read_manifest(tmp_path / "m.jsonl")) == utterances


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        (LINE, "already on line 1"),
        ("My recordings", "one JSON object"),
        ('{"id": "b", "audio_filepath": "b.wav"}', "'audio' is missing"),
        ('{"id": "b", "audio": "b", "duration": "1,5"}', "number of seconds"),
        ('{"id": "b", "audio": "b", "offset": -1}', "number of seconds"),
        ('{"id": "b", "audio": "b", "text": ["a"]}', "must be text"),
        ('{"id": "b", "audio": "b", "format_version": 2}', "format_version"),
    ],
)
def test_a_bad_line_is_named(tmp_path, second, reason):
    (path := tmp_path / "m.jsonl").write_text(f"{LINE}\n{second}\n")
    with pytest.raises(ZooError, match=f"m.jsonl, line 2: .*{reason}"):
        list(read_manifest(path))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("text", "a one, two\nb\n"),
        ("text", "\ufeffa   one, two \r\n\r\nb \r\n"),
        ("x.tsv", "a\tone, two\nb\t\n"),
        ("x.tsv", 'a\t"one, two"\t["two"]\nb\t\t[]\n'),
        ("x.tsv", "Speaker\tID\tText\n\ta\tone, two\ns\tb\t\n"),
        ("x.csv", 'a,"one, two"\nb,\n'),
        ("x.csv", "Results;;\n\nID;Speaker;Text\na;s;one, two\n;;\nb;s;\n"),
        ("x.csv", "text;id\none, two;a\n;b\n"),
        ("x.csv", 'utt,hyp\na,"one, two"\nb,\n'),
        ("x.trn", "<s> one, two </s> (a)\n (b)\n"),
        ("x.txt", "one, two (a)\n(b)\n"),
        ("x.txt", '{"id": "a", "text": "one, two"}\n{"id": "b", "text": ""}\n'),
    ],
)
def test_transcripts_read_the_same_in_every_form(tmp_path, name, content):
    (path := tmp_path / name).write_bytes(content.encode())
    assert read_transcripts(path) == {"a": "one, two", "b": ""}


def test_a_bracketed_event_is_not_taken_for_an_id(tmp_path):
    (path := tmp_path / "text").write_text("u1 well (laughs)\nu2 yes (sighs)\n")
    assert read_transcripts(path)["u1"] == "well (laughs)"


def test_text_with_no_ids_does_not_pass_unremarked(tmp_path, caplog):
    (path := tmp_path / "text").write_text("hello world\n")
    read_transcripts(path)
    assert "'hello' were read as ids" in caplog.text


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"a one\na two\n", "line 2: the id 'a' appears twice"),
        ("a one\n".encode("utf-16"), "not UTF-8"),
        ("a café\n".encode("cp1252"), "not UTF-8"),
        (b"a\tspeaker\tone\n", "add a header"),
        (b"id,text\na,one, two\n", "in quotes"),
        (b'id,text\na,"one\ntwo"\nb,"three\n', "line 4: its quotes"),
    ],
)
def test_ambiguous_transcripts_are_refused_with_the_cause(tmp_path, content, reason):
    (path := tmp_path / "text").write_bytes(content)
    with pytest.raises(ZooError, match=reason):
        read_transcripts(path)
