"""What was said in a recording, and the forms in which that is written."""

import html
import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from onward.errors import InvalidArgument

FORMATS = ("text", "json", "srt", "vtt")


class Segment(NamedTuple):
    """A stretch of speech. Its times are in seconds, and its text may start with a space."""

    start: float
    end: float
    text: str


def _clock(seconds: float, point: str) -> str:
    whole, thousandths = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{thousandths:03}"


def _cue(segment: Segment, number: int, form: str) -> str:
    # A line break, an arrow or a tag in the text would otherwise be taken for part of the format.
    line = " ".join(segment.text.split())
    if form == "vtt":
        times = f"{_clock(segment.start, '.')} --> {_clock(segment.end, '.')}"
        return f"{times}\n{html.escape(line, quote=False)}\n\n"
    times = f"{_clock(segment.start, ',')} --> {_clock(segment.end, ',')}"
    line = line.replace("-->", "\N{RIGHTWARDS ARROW}").replace("<", "<\N{WORD JOINER}")
    return f"{number}\n{times}\n{line}\n\n"


class Transcript:
    """The result of `TextModel.transcribe`. Iterating over it yields its segments.

    With `stream=True` the recording is heard only as they are asked for, and the attributes
    describe what has been heard so far.
    """

    def __init__(self, hear: Callable[["Transcript"], Iterator[list[Segment]]]) -> None:
        self.segments: list[Segment] = []
        self.language: str | None = None
        """This is a code such as "en". It is None if it was not given and there is no sound."""
        self.duration = 0.0
        self._windows = hear(self)

    def _hear_more(self) -> bool:
        """Hear one more window of the recording, and return whether there was one."""
        more = next(self._windows, None)
        self.segments += more or []
        return more is not None

    def __iter__(self) -> Iterator[Segment]:
        given = 0
        while given < len(self.segments) or self._hear_more():
            new = self.segments[given:]
            given += len(new)
            yield from new

    @property
    def text(self) -> str:
        """The text of all the segments."""
        return "".join(segment.text for segment in self.segments).strip()

    def __str__(self) -> str:
        return self.text

    def _to_dict(self) -> dict[str, Any]:
        segments = [{"id": i, **segment._asdict()} for i, segment in enumerate(self)]
        about = {"text": self.text, "language": self.language, "duration": self.duration}
        return about | {"segments": segments}

    def _pieces(self, form: str) -> Iterator[str]:
        """Yield what `format` returns, as soon as each piece of it has been heard."""
        if form not in FORMATS:
            raise InvalidArgument(f"expected one of the formats {', '.join(FORMATS)}, got {form!r}")
        if form == "json":
            yield json.dumps(self._to_dict()) + "\n"
        elif form == "text":
            yield from (segment.text.strip() + "\n" for segment in self)
        else:
            yield "WEBVTT\n\n" if form == "vtt" else ""
            yield from (_cue(segment, i, form) for i, segment in enumerate(self, 1))

    def format(self, form: str, /) -> str:
        """Return all of it as "text", a line for each segment, or as "json", "srt" or "vtt"."""
        return "".join(self._pieces(form))
