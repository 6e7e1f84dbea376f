"""The fenced blocks of the docs, and how to run a command from them."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from support.paths import ROOT
from support.ranks import environment

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


@dataclass
class Snippet:
    page: str
    line: int
    language: str
    text: str
    source: str | None = None
    """If the snippet is a quotation, this is the file that it comes from."""

    def __str__(self):
        return f"{self.page}:{self.line}"


def _read(page):
    text = page.read_text()
    for found in re.finditer(r"(?ms)^(?:<!-- from (\S+) -->\n)?```(\w*)\n(.*?)^```", text):
        source, language, body = found.groups()
        yield Snippet(page.stem, text.count("\n", 0, found.start(3)) + 1, language, body, source)


SNIPPETS = [snippet for page in PAGES for snippet in _read(page)]
TUTORIALS = sorted({each.page for each in SNIPPETS if each.language == "text"})
"""These pages show output, in `text` blocks. Their snippets build on each other."""


def written_in(language):
    """Return the snippets in that language that run by themselves."""
    alone = (each for each in SNIPPETS if not each.source and each.page not in TUTORIALS)
    return [each for each in alone if each.language == language]


def commands():
    """Yield each shell command as a snippet of its own."""
    for block in written_in("sh"):
        for i, line in enumerate(block.text.replace("\\\n", "").splitlines()):
            yield Snippet(block.page, block.line + i, "sh", line)


def succeed(command, folder, **more):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", command] if isinstance(command, str) else command,
        cwd=folder,
        env=environment({"PATH": path} | more),
        input="Hello\n",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout
