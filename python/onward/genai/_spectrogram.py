"""The log-mel spectrogram that Whisper hears."""

import functools

import numpy as np
from numpy.typing import NDArray

RATE = 16_000
FRAME = 400
HOP = 160


@functools.cache
def _mel_filters(bins: int) -> NDArray[np.float32]:
    """Return triangles of equal area on Slaney's scale, which is linear up to 1 kHz, or 15 mels."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, bins + 2)[:, None]
    edges = np.where(mels < 15, mels / 15, np.exp((mels - 15) * step)) * 1000
    low, middle, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(FRAME, 1 / RATE)
    triangles = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle))
    return np.asarray(np.maximum(triangles, 0) * 2 / (high - low), np.float32)


def log_mel(samples: NDArray[np.float32], bins: int, frames: int) -> NDArray[np.float32]:
    """Return an array of shape [bins, frames]. Silence is added to the samples to fill it."""
    padded = np.pad(np.pad(samples, (0, frames * HOP - len(samples))), FRAME // 2, "reflect")
    heard = min(frames, (len(samples) + FRAME) // HOP)
    windows = np.lib.stride_tricks.sliding_window_view(padded, FRAME)[::HOP][:heard]
    spectra = np.fft.rfft(windows * np.hanning(FRAME + 1)[:-1].astype(np.float32))
    power = np.ascontiguousarray((spectra.real**2 + spectra.imag**2).T)
    # A matrix product would wake numpy's own threads, which then take the cores from the model.
    mel = np.zeros((bins, frames), np.float32)
    for row, weights in zip(mel, _mel_filters(bins), strict=True):
        used = weights > 0
        row[:heard] = (power[used] * weights[used, None]).sum(0)
    levels = np.log10(np.maximum(mel, 1e-10))
    return np.asarray((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)
