"""The fenced blocks of the docs."""

import re
from dataclasses import dataclass

from support.paths import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


@dataclass
class Snippet:
    page: str
    line: int
    language: str
    text: str
    source: str | None = None
    """The file that it is quoted from."""

    def __str__(self):
        return f"{self.page}:{self.line}"


def _read(page):
    text = page.read_text()
    for found in re.finditer(r"(?ms)^(?:<!-- from (\S+) -->\n)?```(\w*)\n(.*?)^```", text):
        source, language, body = found.groups()
        yield Snippet(page.stem, text.count("\n", 0, found.start(3)) + 1, language, body, source)


SNIPPETS = [snippet for page in PAGES for snippet in _read(page)]


def written_in(language):
    return [each for each in SNIPPETS if each.language == language and not each.source]


def commands():
    """Each of the shell's, as a snippet of its own."""
    for block in written_in("sh"):
        for i, line in enumerate(block.text.replace("\\\n", "").splitlines()):
            yield Snippet(block.page, block.line + i, "sh", line)
