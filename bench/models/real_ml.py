"""Classical models, trained on made-up data and exported as their users would export them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.derived import derive

FEATURES = 30
TRAINING_ROWS = 5000


def table(rows: int, seed: int, classes: int = 3) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return features, and classes that follow from them through a noisy curve."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, FEATURES), np.float32)
    level = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3:10].sum(1) / 3 + rng.random(rows)
    return x, np.clip(np.floor(level + classes / 2 - 0.5), 0, classes - 1).astype(np.int64)


def documents(count: int, seed: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return texts whose words have Zipf's distribution, and the topic of each."""
    spelling = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    words = np.array(["".join(spelling.choice(letters, 3 + i % 7)) for i in range(5000)])
    rng = np.random.default_rng(seed)
    topics = rng.integers(4, size=count)
    texts = [
        " ".join(words[rng.zipf(1.3, rng.integers(30, 200)) * (2 * topic + 1) % len(words)])
        for topic in topics
    ]
    return np.array([text.capitalize() + "." for text in texts], object), topics


def random_forest(*, zipmap: bool = False) -> Any:
    from skl2onnx import to_onnx
    from sklearn.ensemble import RandomForestClassifier

    x, y = table(TRAINING_ROWS, 0)
    forest = RandomForestClassifier(100, random_state=0).fit(x, y)
    return to_onnx(forest, x[:1], options={"zipmap": zipmap})


def text_pipeline() -> Any:
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import StringTensorType
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    vectorizer = TfidfVectorizer(ngram_range=(1, 2), max_features=10000)
    pipeline = make_pipeline(vectorizer, LogisticRegression()).fit(*documents(1000, 1))
    return to_onnx(
        pipeline,
        initial_types=[("X", StringTensorType([None, 1]))],
        # onnxruntime needs the locale to be installed, and its default often is not.
        options={TfidfVectorizer: {"locale": "C.UTF-8"}, LogisticRegression: {"zipmap": False}},
    )


def cached(name: str, export: Callable[[], Any]) -> Path:
    return derive(name, lambda path: path.write_bytes(export().SerializeToString()))


def cases() -> dict[str, tuple[Path, dict[str, NDArray[Any]]]]:
    """Return each case's model and inputs. A model that is not cached is trained and exported."""
    forest = cached("random-forest", random_forest)
    zipped = cached("random-forest-zipmap", lambda: random_forest(zipmap=True))
    pipeline = cached("text-pipeline", text_pipeline)
    rows = table(10000, 1)[0]
    texts = documents(256, 2)[0].reshape(-1, 1)
    return {
        "random-forest 1": (forest, {"X": rows[:1]}),
        "random-forest 10000": (forest, {"X": rows}),
        "random-forest-zipmap 1": (zipped, {"X": rows[:1]}),
        "random-forest-zipmap 10000": (zipped, {"X": rows}),
        "text-pipeline 1": (pipeline, {"X": texts[:1]}),
        "text-pipeline 256": (pipeline, {"X": texts}),
    }
