"""Reading sound a little at a time, as one channel at the rate that the model hears."""

import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from onward import _extras
from onward._files import is_pipe, spool
from onward.errors import InvalidArgument, NoSuchFile
from onward.genai._spectrogram import RATE

Audio = str | os.PathLike[str] | bytes | BinaryIO | NDArray[np.floating[Any]]
Samples = NDArray[np.float32]

_LOWEST_RATE, _HIGHEST_RATE = 1000, 1 << 22


def _open(source: Any, name: str) -> tuple[Iterator[Samples], int]:
    import soundfile

    class ForwardOnly(soundfile.SoundFile):  # type: ignore[misc]
        """soundfile seeks after each read if it can, and a seek garbles some frames of an MP3."""

        def seekable(self) -> bool:
            return False

    def unreadable(error: Any) -> InvalidArgument:
        reason = str(getattr(error, "error_string", error)).rstrip(".")
        return InvalidArgument(f"cannot read {name}: {reason}; save it as WAV, FLAC, MP3 or Ogg")

    def blocks() -> Iterator[Samples]:
        frames = max((1 << 16) // file.channels, 1)
        with file:
            try:
                while len(block := file.read(frames, "float32", always_2d=True)):
                    yield block
            except soundfile.SoundFileError as error:
                raise unreadable(error) from None

    try:
        file = ForwardOnly(source)
    except (soundfile.SoundFileError, TypeError) as error:
        raise unreadable(error) from None
    return blocks(), file.samplerate


def _blocks_of(audio: Audio, sample_rate: int | None) -> tuple[Iterator[Samples], int]:
    """Return blocks of shape [frames, channels], and their rate."""
    if isinstance(audio, np.ndarray) != (sample_rate is not None):
        raise InvalidArgument("expected a 'sample_rate' with an array of samples, and only then")
    if isinstance(audio, np.ndarray):
        all_samples = audio[:, None] if audio.ndim == 1 else audio
        if audio.dtype.kind != "f" or all_samples.ndim != 2 or not 0 < all_samples.shape[1] <= 256:
            raise InvalidArgument(
                "expected floats from -1 to 1, of shape [samples] or [samples, channels], got "
                f"{audio.dtype} of shape {audio.shape}"
            )
        starts = range(0, len(audio), 1 << 16)
        return (all_samples[i : i + (1 << 16)].astype(np.float32) for i in starts), sample_rate or 0
    if not isinstance(audio, str | os.PathLike):
        return _open(io.BytesIO(audio) if isinstance(audio, bytes) else audio, "the recording")
    if not os.path.exists(audio) or os.path.isdir(audio):
        raise NoSuchFile(f"there is no file '{audio}'")
    return _open(spool(Path(audio)) if is_pipe(audio) else audio, f"'{audio}'")


class Recording:
    """Holds just the samples that have been looked at and not yet passed."""

    def __init__(self, audio: Audio, sample_rate: int | None = None) -> None:
        _extras.require("genai", "soundfile", "soxr")
        blocks, rate = _blocks_of(audio, sample_rate)
        if not _LOWEST_RATE <= rate <= _HIGHEST_RATE:
            raise InvalidArgument(
                f"expected from {_LOWEST_RATE} to {_HIGHEST_RATE} samples a second, got {rate}"
            )
        self._pieces = self._resampled(blocks, rate)
        self._held = np.zeros(0, np.float32)
        self.position = 0
        """This many samples have been passed."""

    @staticmethod
    def _resampled(blocks: Iterator[Samples], rate: int) -> Iterator[Samples]:
        import soxr

        resampler = soxr.ResampleStream(rate, RATE, 1, "float32")
        for block in blocks:
            if not np.isfinite(block).all():
                raise InvalidArgument("the recording has samples that are not finite numbers")
            yield resampler.resample_chunk(block.mean(1))
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)

    def peek(self, count: int) -> Samples:
        """Return the next samples. There are fewer only at the end."""
        pieces = [self._held]
        while sum(map(len, pieces)) < count and (piece := next(self._pieces, None)) is not None:
            pieces.append(piece)
        self._held = np.concatenate(pieces)
        return self._held[:count]

    def skip(self, count: int) -> None:
        """Pass samples that `peek` has returned."""
        self._held = self._held[count:]
        self.position += count
