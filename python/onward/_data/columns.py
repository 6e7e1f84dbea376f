"""Telling what a table's columns are for, by their usual names or as the user says."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from onward._data.tables import READERS, Table, plain_name
from onward.errors import InvalidArgument

Forms = Sequence[tuple[str, ...]]
"""Each form is some columns that serve together."""


def _forms(names: str) -> Forms:
    return [tuple(form.split("+")) for form in names.split()]


LABELS = _forms(
    "label labels class category target sentiment intent topic rating score stars y species"
)
TEXTS = _forms(
    "text texts sentence review review_text content comment comment_text message body tweet "
    "document utterance"
)
PAIRS = _forms(
    "sentence1+sentence2 sentence_1+sentence_2 text1+text2 text_1+text_2 text_a+text_b "
    "text+text_pair premise+hypothesis question1+question2 anchor+positive query+positive "
    "query+passage query+document query+answer question+passage question+answer"
)
EXCHANGES = _forms(
    "prompt+completion prompt+response question+answer instruction+output instruction+response "
    "instruction+input+output instruction+context+response input+output user+assistant"
)
CONVERSATIONS = _forms("messages conversations conversation chat")
IMAGES = _forms("image img photo picture path image_path file filename file_name")
_ALL = (*LABELS, *TEXTS, *PAIRS, *EXCHANGES, *CONVERSATIONS, *IMAGES)


@dataclass(frozen=True)
class Columns:
    """The columns that the user has named, if any."""

    inputs: Sequence[str] = ()
    label: str | None = None

    def open(self, path: Path) -> Table:
        named = {plain_name(name) for name in (*self.inputs, self.label) if name}
        return READERS[path.suffix.lower()](path, named.union(*_ALL))

    def find_inputs(self, table: Table, forms: Forms, role: str) -> list[str]:
        found = _find(table, self.inputs, forms, role, "--column", self.label)
        if not found:
            raise _unclear(table, f"no column has a usual name for {role}", "--column")
        return found

    def find_label(self, table: Table, *, is_needed: bool) -> str | None:
        given = [self.label] if self.label else []
        found = _find(table, given, LABELS, "the labels", "--label-column", *self.inputs)
        if is_needed and not found:
            raise _unclear(table, "no column has a usual name for the labels", "--label-column")
        return found[0] if found else None


def _quoted(names: Sequence[str], joint: str = ", ") -> str:
    return joint.join(f"'{name:.40}'" for name in names)


def _unclear(table: Table, problem: str, flag: str) -> InvalidArgument:
    return InvalidArgument(
        f"in '{table.path}', {problem}; name one with {flag}. "
        f"Its columns are {_quoted(table.columns)}"
    )


def _find(
    table: Table, given: Sequence[str], forms: Forms, role: str, flag: str, *taken: str | None
) -> list[str]:
    """Return the given columns, or else those of the one form that the table has, or none."""
    plain = list(map(plain_name, table.columns))
    for name in given:
        if plain_name(name) not in plain:
            raise _unclear(table, f"there is no column '{name}'", flag)
    free = set(plain) - {plain_name(name) for name in taken if name}
    whole = [form for form in dict.fromkeys(forms) if free.issuperset(form)]
    # A form gives way to a larger one that has all its columns.
    choices = [form for form in whole if not any(set(form) < set(other) for other in whole)]
    if given:
        choices = [tuple(map(plain_name, given))]
    named = [[table.columns[plain.index(name)] for name in form] for form in choices]
    if len(named) > 1:
        either = " or ".join(_quoted(form, " with ") for form in named)
        raise _unclear(table, f"{role} could be {either}", flag)
    for name in named[0] if named else ():
        if plain.count(plain_name(name)) > 1:
            raise InvalidArgument(f"'{table.path}' has two columns '{name}'; rename one of them")
    return named[0] if named else []
