"""Where one window of a recording ends and the next begins."""

import re
from typing import NamedTuple

import numpy as np

from onward.genai._recording import Samples
from onward.genai._spectrogram import RATE

_EDGE = RATE
"""A segment that ends this near to a window's end may have been cut off."""
_ENDS_SENTENCE = re.compile(r"[.!?\u3002\uff01\uff1f\u061f\u0964]\W*$")
_STEP = RATE // 50
_PAUSE_STEPS = 15
_SLOWEST_SPEECH = 10
"""Slow speech has about this many bytes of UTF-8 in a second of sound."""
_QUIET = 1 / 30
"""What has this share of a window's mean energy, or less, is not speech."""


class Span(NamedTuple):
    """A segment within a window. Its bounds count samples."""

    start: int
    end: int
    text: str


def settle(spans: list[Span], length: int, *, is_last: bool) -> tuple[list[Span], int]:
    """Return the segments that are whole, and the sample at which the next window starts.

    That is where they end, so whatever comes after them is heard again from its beginning.
    """
    whole = [span for span in spans if span.end <= length - _EDGE]
    # A window that starts in the middle of a sentence is likelier to go wrong.
    for i in reversed(range(len(whole))):
        if whole[i].end >= length // 2 and _ENDS_SENTENCE.search(whole[i].text):
            return whole[: i + 1], whole[i].end
    if whole and whole[-1].end >= _EDGE:
        return whole, whole[-1].end
    if spans and spans[0].start >= _EDGE:
        return [], spans[0].start
    return spans, length if spans or is_last else length - _EDGE


def _levels(samples: Samples) -> Samples:
    """Return the energy of each step of the samples."""
    whole = samples[: len(samples) // _STEP * _STEP]
    return np.asarray(np.square(whole).reshape(-1, _STEP).mean(1))


def find_pause(samples: Samples) -> int | None:
    """Return the middle of the quietest moment in the last ten seconds, if that is a pause."""
    levels = _levels(samples)
    first = max(len(samples) - 10 * RATE, _EDGE) // _STEP
    moments = np.convolve(levels[first:], np.full(_PAUSE_STEPS, 1 / _PAUSE_STEPS), "valid")
    latest = len(moments) - 1 - int(moments[::-1].argmin())
    is_pause = moments[latest] <= _QUIET * levels.mean()
    return (first + latest + _PAUSE_STEPS // 2) * _STEP if is_pause else None


def _loud_seconds(samples: Samples, start: int, end: int) -> float:
    levels = _levels(samples)
    is_loud = levels[start // _STEP : end // _STEP] > _QUIET * levels.sum() / max(len(levels), 1)
    return float(is_loud.sum() * _STEP / RATE)


def has_sound_after(samples: Samples, place: int) -> bool:
    """Return whether there is enough sound after that place for a word to be missing."""
    return _loud_seconds(samples, place, len(samples)) > 0.5


def find_skip(spans: list[Span], samples: Samples) -> int | None:
    """Return the index of the first segment that has far more sound than text, if any does.

    Whisper sometimes passes over whole sentences, and lets the next segment cover their time.
    """
    for i, span in enumerate(spans):
        sound = _loud_seconds(samples, spans[i - 1].end if i else 0, span.end)
        if sound > 2 + len(span.text.encode()) / _SLOWEST_SPEECH:
            return i
    return None
