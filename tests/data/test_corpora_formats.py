"""Kaldi, NeMo and Lhotse data, tables, and folders of recordings."""

import gzip
import json

import numpy as np
import pytest

from tests.data.test_corpora import by_id, record, write
from tests.helpers import write_jsonl
from zoo import ZooError
from zoo.audio.reading import read_audio
from zoo.data import prepare
from zoo.data.corpora.commands import file_of


@pytest.fixture
def read(tmp_path):
    return lambda corpus, source, **options: by_id(
        prepare(corpus, tmp_path / source, tmp_path / "out", **options)
    )


def test_switchboards_sides_are_channels_and_its_overlapping_splits_are_parted(tmp_path):
    record(tmp_path / "sw1.sph", 3, levels=(0.25, -0.5), format="NIST")
    segments = {"a1": "A 0.5 1.2", "a2": "A 2 -1", "b1": "B 1 2", "b2": "B 2 3"}
    splits = {"train": "a1 a2 b1", "train_10k": "a1", "train_dev": "b1", "eval2000": "b2"}
    for split, names in splits.items():
        folder = tmp_path / "data" / split
        pipes = (f"{x} /k/sph2pipe -f wav -p -c {n} sw1.sph |\n" for x, n in ("A1", "B2"))
        write(folder / "wav.scp", "".join(pipes))
        write(folder / "spk2gender", "a f\nb m\n")
        write(folder / "segments", "".join(f"{x} {segments[x]}\n" for x in names.split()))
        write(folder / "text", "".join(f"{x} uh-huh [noise]\n" for x in names.split()))
        write(folder / "utt2spk", "".join(f"{x} {x[0]}\n" for x in names.split()))
    found = prepare("kaldi", tmp_path / "data", tmp_path / "out", language="en")
    (a1, a2), (b1,), (b2,) = found["train"], found["dev"], found["eval2000"]
    assert (a1.offset, a1.duration, a2.duration, b1.id, b2.id) == (0.5, 0.7, 1, "b1", "b2")
    assert (a1.text, a1.speaker, a1.language) == ("uh-huh [noise]", "a", "en")
    assert (a1.tags, b1.tags) == ({"gender": "female"}, {"gender": "male"})
    assert [np.median(read_audio(x.clip, 8000)) for x in (a1, b1)] == [0.25, -0.5]


@pytest.mark.parametrize(
    ("command", "channel"),
    [
        ("sph2pipe -f wav 'a b' |", None),
        ("sph2pipe -f wav -p -c 2 'a b' | sox -R -t wav - -t wav - rate 16000 dither |", 1),
        ("sox -c 1 -t wavpcm -e signed-integer 'a b' -t wavpcm - |", None),
        ("/usr/bin/sox 'a b' -r 16000 -b16 -t wav - remix 3 |", 2),
        ("flac -c -d -s 'a b' |", None),
        ("ffmpeg -nostdin -i 'a b' -f wav -ar 16000 -ab 16 -ac 1 - |", None),
        ("ffmpeg -threads 1 -i 'a b' -ar 16000 -map_channel 0.0.1 -f wav pipe:1", 1),
    ],
)
def test_a_pipe_that_merely_reads_a_file_is_that_file(command, channel):
    assert file_of(command) == ("a b", channel)


@pytest.mark.parametrize(
    "entry",
    [
        "touch {}/ran |",
        "cat a.wav; touch {}/ran |",
        "sox a.wav -t wav - speed 0.9 |",
        "sox a.wav a.wav -t wav - |",
        "cat a.wav | sox a.wav -t wav - |",
        "cat a.wav | wav-reverberate - - |",
        "sph2pipe -t 1:2 a.wav |",
        "ffmpeg -ss 5 -i a.wav -f wav - |",
        "flac -cds $DATA/a.flac |",
        "cat 'a.wav |",
        "wav.ark:17",
    ],
)
def test_any_other_pipe_is_refused_by_its_line_and_never_run(tmp_path, read, entry):
    record(tmp_path / "a.wav")
    write(tmp_path / "calls/wav.scp", f"a a.wav\nb {entry.format(tmp_path)}\n")
    with pytest.raises(ZooError, match=r"wav\.scp, line 2: "):
        read("kaldi", "calls")
    assert {path.name for path in tmp_path.iterdir()} == {"a.wav", "calls"}


@pytest.mark.parametrize(
    ("line", "reason"),
    [("u z 0 1", "no recording 'z'"), ("u a 2 1", "before its start"), ("u a 0", "a line has")],
)
def test_a_bad_segment_is_named(tmp_path, read, line, reason):
    write(tmp_path / "calls/wav.scp", "a a.wav\n")
    write(tmp_path / "calls/segments", f"\n{line}\n")
    with pytest.raises(ZooError, match=f"segments, line 2: .*{reason}"):
        read("kaldi", "calls")


def test_nemo_manifests_are_named_by_split_and_get_unique_ids(tmp_path):
    for name in ("x/a", "y/a", "y/a-2"):
        record(tmp_path / f"{name}.wav", 2)
    rows = [
        {"audio_filepath": "x/a.wav", "duration": 1.5, "text": "One.", "speaker": 7, "snr": 3},
        {"audio_filepath": "x/a.wav", "offset": 1.5, "text": "", "lang": "de"},
        {"audio_filepath": "y/a.wav", "text": "Two.", "source_lang": "de", "target_lang": "en"},
        {"audio_filepath": str(tmp_path / "y/a-2.wav")},
    ]
    write_jsonl(tmp_path / "an4_test_manifest.json", rows)
    one, silent, two, bare = prepare("nemo", tmp_path, tmp_path / "out")["test"]
    assert [x.id for x in (one, silent, two, bare)] == ["a", "a-1500", "a-3", "a-2"]
    assert (one.duration, one.speaker, one.tags) == (1.5, "7", {"snr": 3})
    assert (silent.text, silent.duration, silent.language, bare.text) == ("", 0.5, "de", None)
    assert two.text is None and two.tags["translation"] == "Two."


def recording(name, *sources, **more):
    listed = [{"type": "file", "channels": channels, "source": file} for file, channels in sources]
    return {"id": name, "sources": listed, "sampling_rate": 8000, "duration": 3.0, **more}


def supervision(name, start, channel=0, **more):
    return {"id": name, "recording_id": "r", "start": start, "duration": 1.0} | {
        "channel": channel,
        "text": name.upper(),
        **more,
    }


def gzipped(path, rows):
    path.write_bytes(gzip.compress("".join(f"{json.dumps(row)}\n" for row in rows).encode()))


@pytest.mark.parametrize("source", ["", "ami_recordings_dev.jsonl.gz"])
def test_lhotse_supervisions_find_the_file_and_channel_of_their_recording(tmp_path, read, source):
    record(tmp_path / "pair.wav", 3, levels=(0.1, 0.2))
    record(tmp_path / "solo.wav", 3)
    whole = recording("r", ("solo.wav", [0]), ("pair.wav", [1, 2]))
    first = supervision("a", 0.5, language="English", gender="F", custom={"age": 30})
    rows = [first, supervision("b", 1, 2), supervision("c", 2, [1, 2])]
    gzipped(tmp_path / "ami_recordings_dev.jsonl.gz", [whole])
    gzipped(tmp_path / "ami_supervisions_dev.jsonl.gz", rows)
    a, b, c = read("lhotse", source).values()
    found = [(x.audio.stem, x.audio_channel, x.offset) for x in (a, b, c)]
    assert found == [("solo", None, 0.5), ("pair", 1, 1), ("pair", None, 2)]
    assert (a.text, a.language, a.tags) == ("A", "en", {"age": 30, "gender": "female"})
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["dev.jsonl"]


def test_lhotse_cuts_shift_their_supervisions_and_perturbed_copies_are_left_out(tmp_path, read):
    record(tmp_path / "a.wav", 3)
    plain = recording("r", ("a.wav", [0]))
    fast = plain | {"transforms": [{"name": "Speed", "kwargs": {"factor": 1.1}}]}

    def cut(name, start, supervisions, whole=plain):
        row = {"id": name, "start": start, "duration": 1.0, "channel": 0, "type": "MonoCut"}
        return row | {"supervisions": supervisions, "recording": whole}

    cuts = [
        cut("window1", 0.5, [supervision("a", 0.25)]),
        cut("window2", 1.5, [supervision("a", -0.75)]),
        cut("bare", 2, []),
        cut("fast", 0, [supervision("a_sp1.1", 0)], fast),
    ]
    write(tmp_path / "cuts.json", json.dumps(cuts, indent=2))
    found = {name: (x.offset, x.text) for name, x in read("lhotse", "cuts.json").items()}
    assert found == {"a": (0.75, "A"), "bare": (2, None)}
    for row, reason in (({"type": "MixedCut"}, "a MixedCut"), ({"id": "x"}, "'recording' is")):
        write_jsonl(tmp_path / "cuts.jsonl", [cuts[0], row])
        with pytest.raises(ZooError, match=f"cuts.jsonl, line 2: {reason}"):
            read("lhotse", "cuts.jsonl")


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('audio,text\na.wav,"Ja, schön"\nb.wav,\n', {}),
        ("\ufeffCalls;;\r\n\r\nFile Name;Transcript\r\nwavs\\a.wav;Ja, schön\r\n;\r\nb.wav;", {}),
        ("sentence\tpath\nJa, schön\ta.wav\n\tb.wav\n", {}),
        ("a.wav|Ja, schön\nb.wav|\n", {}),
        ("1|a.wav|Ja, schön\n2|b.wav|\n", {"columns": {"text": 3}}),
        ("Datei;Satz\na.wav;Ja, schön\nb.wav;\n", {"columns": {"text": "satz"}}),
        ("audio;text\na.wav;Ja, schön\nb.wav;\n", {"encoding": "cp1252"}),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, read, content, options):
    for name in ("a.wav", "wavs/a.wav", "b.wav"):
        record(tmp_path / name)
    (tmp_path / "x.csv").write_bytes(content.encode(options.get("encoding", "utf-8")))
    found = read("csv", "x.csv", **options)
    assert {name: x.text for name, x in found.items()} == {"a": "Ja, schön", "b": None}


def test_a_tsv_cell_may_break_inside_quotes_and_a_lone_quote_is_text(tmp_path, read):
    record(tmp_path / "a.wav")
    rows = 'u\t"One\ntwo"\ta.wav\nv\t"Three\ta.wav\nw\tfour"\ta.wav\n'
    write(tmp_path / "test.tsv", "id\ttext\taudio\n" + rows)
    assert [x.text for x in read("tsv", "test.tsv").values()] == ["One\ntwo", '"Three', 'four"']


def test_a_tables_columns_give_splits_times_and_tags(cli, tmp_path):
    record(tmp_path / "elsewhere/a.wav", 90)
    rows = "a.wav;x;1,5;2,250;Train;Ann;Irish\na.wav;y;1:02.5;1:04;validation;Bo;\n"
    write(tmp_path / "x.tsv", "file;Satz;start;end;split;Speaker;Accent\n" + rows)
    options = ("--column", "text=Satz", "--language", "ga", "--audio-dir", tmp_path / "elsewhere")
    assert cli("prepare", "tsv", tmp_path / "x.tsv", tmp_path, *options)[0] == 0
    train, dev = (json.loads((tmp_path / f"{x}.jsonl").read_text()) for x in ("train", "dev"))
    assert (dev["offset"], dev["duration"]) == (62.5, 1.5)
    assert train == {"id": "a-1500", "audio": str(tmp_path / "elsewhere/a.wav"), "text": "x"} | {
        "offset": 1.5,
        "duration": 0.75,
        "speaker": "Ann",
        "language": "ga",
        "accent": "Irish",
    }


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("audio,sentence,transcript\na.wav,x,y\n", "line 1: .*--column text=NAME"),
        ("audio,text\na.wav,one, two\n", "line 2: .*in quotes"),
        ("id,audio\nu,a.wav\nu,b.wav\n", "line 3: the id 'u' is already on line 2"),
        ('audio,duration\na.wav,"1,234"\n', "line 2: .*decimals or thousands"),
        ("audio,duration\na.wav,long\n", "line 2: 'long' is not a number"),
        ("audio,text\n,one\n", "line 2: it names no audio"),
        ("name,text\na,one\n", "--column audio=NAME"),
        ("audio,text\n", "lists no utterances"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, read, content, reason):
    write(tmp_path / "x.csv", content)
    with pytest.raises(ZooError, match=f"x.csv.*{reason}"):
        read("csv", "x.csv")


def test_a_folder_takes_text_from_sidecars_and_splits_from_subfolders(tmp_path):
    for name in ("train/ann/1.wav", "train/bo/1.WAV", "train/bo/2.wav", "Test/my call.wav"):
        record(tmp_path / "in" / name)
    write(tmp_path / "in/train/ann/1.txt", "\ufeffTwo\r\nlines.\r\n")
    write(tmp_path / "in/train/bo/1.txt", "")
    splits = prepare("folder", tmp_path / "in", tmp_path / "out")
    assert [utterance.id for utterance in splits.pop("test")] == ["Test-my_call"]
    texts = {name: utterance.text for name, utterance in by_id(splits).items()}
    assert texts == {"train-ann-1": "Two lines.", "train-bo-1": "", "train-bo-2": None}
