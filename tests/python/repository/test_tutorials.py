"""The pages that show output run from top to bottom, and print what they show."""

import itertools
import re

import pytest
from snippets import SNIPPETS, TUTORIALS, succeed

from models import suite
from support.datasets import write_pictures

DECIMAL = re.compile(r"-?\d+\.\d+")


def assert_shows(shown, printed):
    """Spacing may differ, as may a decimal's last digits. A final "..." stands for the rest."""
    expected, actual = shown.text.split(), printed.split()
    if expected[-1] == "...":
        expected, actual = expected[:-1], actual[: len(expected) - 1]

    def values(words):
        return [float(word) if DECIMAL.fullmatch(word) else word for word in words]

    assert values(actual) == pytest.approx(values(expected), abs=0.011), f"{shown}:\n{printed}"


def marks(page):
    """Each of the first pages downloads a real model."""
    return [pytest.mark.full] if page.startswith("first-") else []


@pytest.mark.parametrize("page", [pytest.param(page, marks=marks(page)) for page in TUTORIALS])
def test_a_page_prints_what_it_shows(page, rng, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if page == "first-training":
        (tmp_path / "resnet18.onnx").symlink_to(suite.model_path("resnet18"))
        write_pictures(tmp_path / "photos", rng, 4)
    snippets = [x for x in SNIPPETS if x.page == page and x.language and not x.source]
    names = {}
    for snippet, following in itertools.pairwise([*snippets, None]):
        if snippet.language == "text":
            continue
        if snippet.language == "sh":
            printed = succeed(snippet.text, tmp_path)
        else:
            exec(compile(snippet.text, str(snippet), "exec"), names)
            printed = capsys.readouterr().out
        if following and following.language == "text":
            assert_shows(following, printed)
