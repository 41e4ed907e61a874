import av
import numpy as np
import pytest
import soundfile

from tests.helpers import noise, relative_error, tone
from zoo import AudioError
from zoo.audio import Clip, Samples, duration_of, read_audio, read_blocks


def encode(path, codec, samples, rate=48_000, video=False):
    with av.open(str(path), "w") as container:
        pictures = container.add_stream("mpeg4", rate=1, width=16, height=16) if video else None
        stream = container.add_stream(codec, rate=rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
        if pictures:
            picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            container.mux([*pictures.encode(picture), *pictures.encode(None)])
    return path


@pytest.mark.parametrize(
    ("container", "subtype"),
    [
        ("WAV", "PCM_U8"),
        ("WAV", "PCM_24"),
        ("WAV", "FLOAT"),
        ("WAV", "ULAW"),
        ("WAVEX", "PCM_16"),
        ("NIST", "PCM_16"),
        ("AIFF", "PCM_16"),
        ("FLAC", "PCM_24"),
        ("OGG", "VORBIS"),
        ("OGG", "OPUS"),
        ("MP3", "MPEG_LAYER_III"),
    ],
)
def test_a_file_is_read_by_its_content(tmp_path, container, subtype):
    path = tmp_path / "录音 1.dat"
    soundfile.write(path, tone(440, rate=48_000), 48_000, subtype, format=container)
    assert relative_error(read_audio(path), tone(440)) < 0.06


@pytest.mark.parametrize(
    ("name", "codec", "video"),
    [("a.m4a", "aac", False), ("a.mp4", "aac", True), ("a.webm", "libopus", False)],
)
def test_compressed_containers_and_sound_tracks_are_read(tmp_path, name, codec, video):
    samples = read_audio(encode(tmp_path / name, codec, tone(440, rate=48_000), video=video))
    assert relative_error(samples[:16_000], tone(440)) < 0.1


@pytest.mark.parametrize("size", [b"\0\0\0\0", b"\xff\xff\xff\xff"])
def test_a_wav_of_unknown_length_is_read_whole(tmp_path, size):
    soundfile.write(path := tmp_path / "piped.wav", tone(440), 16_000)
    stored = path.read_bytes()
    path.write_bytes(stored[:4] + size + stored[8:40] + size + stored[44:])
    assert relative_error(read_audio(path), tone(440)) < 1e-3


@pytest.mark.parametrize("rate", [8_000, 44_100, 48_000])
def test_resampling_across_blocks_is_seamless(rate):
    blocks = list(read_blocks(Samples(tone(1000, 40, rate), rate)))
    assert len(blocks) > 1
    np.testing.assert_allclose(
        np.concatenate(blocks)[200:-200], tone(1000, 40)[200:-200], atol=1e-3
    )


def test_resampling_does_not_alias():
    assert np.abs(read_audio(Samples(tone(12_000, rate=44_100), 44_100))[200:-200]).max() < 1e-3


def test_integers_are_scaled_and_floats_are_not():
    integers = np.array([-32768, 0, 16384], np.int16)
    assert read_audio(Samples(integers, 16_000)).tolist() == [-1, 0, 0.5]
    assert read_audio(Samples(np.array([0, 128], np.uint8), 16_000)).tolist() == [-1, 0]
    assert read_audio(Samples(np.array([1.02, 0]), 16_000))[0] == pytest.approx(1.02)


@pytest.mark.parametrize(("gains", "level"), [((0, 1), 0.5), ((1, -1), 1), ((1, 1), 1)])
@pytest.mark.parametrize("channels_first", [False, True])
def test_no_channel_is_dropped_or_cancelled(gains, level, channels_first):
    stereo = np.outer(tone(440), gains)
    mixed = read_audio(Samples(stereo.T if channels_first else stereo, 16_000))
    np.testing.assert_allclose(mixed, level * tone(440), atol=1e-6)


@pytest.mark.parametrize(("name", "codec"), [("a.flac", "flac"), ("a.m4a", "alac")])
def test_a_clip_is_the_stated_span(tmp_path, name, codec):
    samples = 0.1 * noise(48_000)
    path = encode(tmp_path / name, codec, samples, 16_000)
    np.testing.assert_allclose(read_audio(Clip(path, 1.0, 0.5)), samples[16_000:24_000], atol=1e-4)
    assert duration_of(Clip(path, 1.0)) == pytest.approx(2.0)
    with pytest.raises(AudioError, match="past its end"):
        read_audio(Clip(path, 9.0))


@pytest.mark.parametrize("content", [b"", b"RIFF", b"not audio at all" * 99])
def test_a_broken_file_is_named(tmp_path, content):
    (path := tmp_path / "broken.wav").write_bytes(content)
    with pytest.raises(AudioError, match=r"broken\.wav"):
        read_audio(path)


def test_a_truncated_flac_is_not_passed_off_as_whole(tmp_path):
    soundfile.write(path := tmp_path / "cut.flac", 0.1 * noise(64_000), 16_000)
    path.write_bytes(path.read_bytes()[:30_000])
    with pytest.raises(AudioError, match="damaged"):
        read_audio(path)


def test_a_playlist_does_not_open_other_files(tmp_path):
    soundfile.write(tmp_path / "private.wav", tone(440), 16_000)
    (path := tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(AudioError):
        read_audio(path)


@pytest.mark.parametrize(
    ("array", "rate", "reason"),
    [
        (np.array([np.nan]), 16_000, "NaN"),
        (np.zeros((2, 3, 4)), 16_000, "shape"),
        (np.zeros(9, np.int64), 16_000, "full scale"),
        (np.zeros(9), 16, "rate"),
        (np.array([0.0, -9000.0]), 16_000, "divide by 32768"),
        (np.array([0, 9000], np.int32), 16_000, "16-bit values"),
    ],
)
def test_an_unusable_array_is_refused(array, rate, reason):
    with pytest.raises(AudioError, match=reason):
        read_audio(Samples(array, rate))


def test_other_projects_sample_files_load(speech_data):
    paths = [path for path in (speech_data / "formats").glob("*/*") if "LICENSE" not in path.name]
    lengths = {path.name: len(read_audio(path)) for path in paths if path.suffix != ".lab"}
    assert len(lengths) > 20 and min(lengths.values()) > 0
    assert all(15_000 < length < 19_000 for name, length in lengths.items() if "full" in name)
