"""Reading recordings and writing transcripts. test_real_by_name.py has what real models hear."""

import io
import json
import tracemalloc

import numpy as np
import pytest
import soundfile
from onward import errors, genai
from onward._cli import main
from onward.genai._recording import Recording
from onward.genai._seams import Span, find_pause, find_skip, settle

from support import small_safetensors as saved
from support.helpers import cosine
from support.small_safetensors import tones

RATE = 16_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return saved.whisper(tmp_path_factory.mktemp("whisper"), np.random.default_rng(0))


@pytest.mark.parametrize(
    ("name", "rate", "channels"),
    [
        ("a.wav", 8000, 1),
        ("a.wav", 96_000, 6),
        ("é.flac", 44_100, 2),
        ("a.mp3", 48_000, 2),
        ("a.ogg", 22_050, 1),
    ],
)
def test_each_format_gives_the_same_sound(name, rate, channels, tmp_path):
    soundfile.write(tmp_path / name, np.tile(tones(6, rate)[:, None], channels), rate)
    contents = (tmp_path / name).read_bytes()
    misnamed = (tmp_path / name).rename(tmp_path / "recording.dat")
    for source in (misnamed, str(misnamed), contents, io.BytesIO(contents)):
        assert cosine(Recording(source).peek(10**6), tones(6)) > 0.99


@pytest.mark.parametrize(
    ("audio", "rate", "message"),
    [
        (b"", None, "save it as WAV"),
        (b"\0\0\0\x20ftypM4A " * 9, None, "save it as WAV"),
        ("nowhere.wav", None, "no file 'nowhere.wav'"),
        (tones(1), None, "'sample_rate'"),
        (tones(1), 1, "samples a second"),
        (np.stack([tones(1)] * 2), RATE, r"\[samples, channels\]"),
        (np.ones(9, np.int16), RATE, "floats from -1 to 1"),
        (np.full(9, np.nan), RATE, "not finite"),
    ],
    ids=range(8),
)
def test_what_is_no_recording_is_refused(audio, rate, message, folder):
    with pytest.raises(errors.Error, match=message):
        genai.load(folder).transcribe(audio, sample_rate=rate)


def test_a_truncated_file_is_an_error(folder, tmp_path):
    soundfile.write(path := tmp_path / "a.flac", tones(9), RATE)
    path.write_bytes(path.read_bytes()[:-9000])
    with pytest.raises(errors.InvalidArgument, match=r"cannot read .*a\.flac"):
        genai.load(folder).transcribe(path)


def test_each_model_says_what_it_cannot_do(folder, tmp_path, rng):
    model = genai.load(folder)
    with pytest.raises(errors.InvalidArgument, match="knows de, en"):
        model.transcribe(tones(1), sample_rate=RATE, language="German")
    with pytest.raises(errors.InvalidArgument, match="use `transcribe`"):
        model.generate("Hi")
    with pytest.raises(errors.InvalidArgument, match="cannot hear"):
        genai.load(saved.llama(tmp_path, rng)).transcribe(tones(1), sample_rate=RATE)


@pytest.mark.parametrize("seconds", [0, 0.01, 70])
def test_silence_has_no_words(seconds, folder):
    result = genai.load(folder).transcribe(np.zeros(int(seconds * RATE)), sample_rate=RATE)
    assert (result.text, result.segments, result.duration) == ("", [], seconds)


def test_a_long_recording_is_heard_to_its_end_in_bounded_memory(folder, tmp_path):
    model, peaks = genai.load(folder), []
    for minutes in (1, 6):
        soundfile.write(tmp_path / "long.wav", tones(60 * minutes), RATE)
        tracemalloc.start()
        result = model.transcribe(tmp_path / "long.wav", language="DE", prompt="<|en|> a")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        times = [time for segment in result for time in segment[:2]]
        assert (result.duration, result.language) == (60 * minutes, "de")
        assert times == sorted(times)
        assert result.duration - 30 < times[-1] <= result.duration
    assert peaks[1] < 1.2 * peaks[0]


def spans(*timed):
    return [Span(int(start * RATE), int(end * RATE), text) for start, end, text in timed]


def test_a_window_ends_at_a_pause_if_it_has_one():
    samples = tones(30)
    assert find_pause(samples) is None
    samples[24 * RATE : int(24.5 * RATE)] = 0
    assert 24.1 < find_pause(samples) / RATE < 24.4


def test_what_may_be_cut_off_is_heard_again():
    heard = spans((0, 16, " One."), (16, 25, " Two and"), (25, 29.5, " three."))
    assert settle(heard, 30 * RATE, is_last=False) == (heard[:1], 16 * RATE)
    assert settle(heard[1:], 30 * RATE, is_last=False) == (heard[1:2], 25 * RATE)
    assert settle(heard[2:], 30 * RATE, is_last=False) == ([], 25 * RATE)
    assert settle([], 30 * RATE, is_last=False) == ([], 29 * RATE)
    assert find_skip(spans((0, 3, "a" * 40), (3, 20, "b" * 40)), tones(30)) == 1
    assert find_skip(spans((0, 20, "a" * 40)), np.pad(tones(3), (0, 27 * RATE))) is None


def test_text_cannot_pose_as_part_of_a_format():
    heard = [genai.Segment(0.5, 3661.0049, " a\n\n2\n--> <b>&"), genai.Segment(3662, 3663, " é")]
    transcript = genai.Transcript(lambda _: iter([heard[:1], [], heard[1:]]))
    assert transcript.format("vtt") == (
        "WEBVTT\n\n00:00:00.500 --> 01:01:01.005\na 2 --&gt; &lt;b&gt;&amp;\n\n"
        "01:01:02.000 --> 01:01:03.000\né\n\n"
    )
    cues = [cue.split("\n") for cue in transcript.format("srt").strip().split("\n\n")]
    assert [cue[:2] for cue in cues] == [
        ["1", "00:00:00,500 --> 01:01:01,005"],
        ["2", "01:01:02,000 --> 01:01:03,000"],
    ]
    assert cues[0][2:] == ["a 2 \N{RIGHTWARDS ARROW} <\N{WORD JOINER}b>&"]
    assert json.loads(transcript.format("json"))["segments"][1] == {"id": 1, **heard[1]._asdict()}


def test_the_command_writes_each_format_and_spares_its_input(folder, tmp_path, capsys):
    soundfile.write(path := tmp_path / "a.flac", tones(4), RATE)
    expected = genai.load(folder).transcribe(path, timestamps=True)
    command = ["transcribe", str(folder), str(path)]
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == json.loads(expected.format("json"))
    for form in ("srt", "vtt", "json"):
        assert main([*command, "-o", str(tmp_path / f"out.{form.upper()}")]) == 0
        assert (tmp_path / f"out.{form.upper()}").read_bytes() == expected.format(form).encode()
    assert main([*command, "-o", str(path)]) == 1
    assert soundfile.info(path).frames == 4 * RATE
