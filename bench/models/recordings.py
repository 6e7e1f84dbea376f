"""Real speech, from Debian's pocketsphinx-testdata."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

RATE = 16_000
DATA = Path("/usr/share/pocketsphinx/test/data")
SENTENCES = {
    "leisure": "librivox/sense_and_sensibility_01_austen_64kb-0870.wav",
    "young man": "librivox/sense_and_sensibility_01_austen_64kb-0880.wav",
    "selfish": "librivox/sense_and_sensibility_01_austen_64kb-0890.wav",
    "more respectable": "librivox/sense_and_sensibility_01_austen_64kb-0920.wav",
    "himself": "librivox/sense_and_sensibility_01_austen_64kb-0930.wav",
    "forward": "goforward.raw",
    "somewhere": "something.raw",
}
"""Maps words that just one of the sentences has to its file."""


def sentence(words: str) -> NDArray[np.float32]:
    import soundfile  # A GPU machine imports this module, and may lack the package.

    path = DATA / SENTENCES[words]
    if path.suffix == ".raw":
        return np.fromfile(path, "<i2") / np.float32(1 << 15)
    return soundfile.read(path, dtype="float32")[0]


def join(path: Path, seconds: float, longest_gap: float, seed: int = 0) -> list[str]:
    """Write the sentences over and over, shuffled, and return the words of each in turn."""
    import soundfile

    rng = np.random.default_rng(seed)
    order: list[str] = []
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        while file.frames < seconds * RATE:
            for words in rng.permutation(list(SENTENCES)):
                if order[-1:] != [words]:
                    order.append(str(words))
                    file.write(sentence(words))
                    file.write(np.zeros(int(rng.uniform(0, longest_gap) * RATE)))
    return order
