"""From labels as people write them to the numbers of classes, or to numbers to predict."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from onward.errors import InvalidArgument

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_NUMBER_WITH_COMMA = re.compile(r"[-+]?[\d.]+(,\d+)+")
_MISSING = {"#n/a", "n/a", "nan", "null", "<na>", "#value!", "#ref!", "#div/0!", "#name?"}
_MOST_CLASSES = 100_000


def as_number(text: str) -> float | None:
    text = text.replace("\N{MINUS SIGN}", "-")
    return number if _NUMBER.fullmatch(text) and math.isfinite(number := float(text)) else None


@dataclass(frozen=True)
class Classes:
    names: Sequence[str]
    """There are none if the labels are numbers to predict."""
    numbers: dict[str, int]
    """This gives the class of each label."""
    is_new: bool
    """This says whether the model needs a new head for them."""


class Labels:
    """All the labels of some data, which are judged together once they have been read."""

    def __init__(self, *, are_typed: bool = True) -> None:
        """Labels that are not typed, such as folders' names, cannot be slips of the hand."""
        self.counts: Counter[str] = Counter()
        self._are_typed = are_typed
        self._places: dict[str, str] = {}
        self._numeric = 0
        self._has_fractions = False
        self._first_word: tuple[str, str] | None = None
        self._total = 0

    def add(self, text: str, place: str) -> str:
        """Return the label in the one spelling that it is kept in."""
        label = unicodedata.normalize("NFC", text)
        number = as_number(label) if self._are_typed else None
        self._total += 1
        if number is not None:
            label = str(int(number)) if number.is_integer() else repr(number)
            self._numeric += 1
            self._has_fractions |= not number.is_integer()
        elif self._are_typed and label.casefold() in _MISSING:
            raise InvalidArgument(f"{place} has no label, but '{label}'; mend or remove it")
        elif self._are_typed and _NUMBER_WITH_COMMA.fullmatch(label):
            raise InvalidArgument(
                f"{place} has the label '{label}', whose comma could mean several things; write a "
                "number with a point alone"
            )
        else:
            self._first_word = self._first_word or (label, place)
        if len(self.counts) < _MOST_CLASSES or label in self.counts:
            self.counts[label] += 1
            self._places.setdefault(label, place)
        return label

    def _check_spellings(self) -> None:
        first: dict[str, str] = {}
        for label in self.counts:
            plain = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
            other = first.setdefault(" ".join(plain.split()), label)
            if other != label:
                raise InvalidArgument(
                    f"{self._places[label]} has the label '{label}', and {self._places[other]} has "
                    f"'{other}'; spell them alike, or give them different names"
                )

    def _check_classes(self) -> None:
        if len(self.counts) < 2:
            raise InvalidArgument(
                f"every example has the label '{min(self.counts)}'; there must be at least two"
            )
        if len(self.counts) > max(20, self._total / 2) or len(self.counts) == _MOST_CLASSES:
            remedy = "name another --label-column" if self._first_word else "add --loss mse"
            raise InvalidArgument(
                f"{self._total} examples have {len(self.counts)} different labels, too many for "
                f"classes; {remedy}"
            )

    def classes(
        self, known: Sequence[str], width: int, *, is_own: bool, as_numbers: bool
    ) -> Classes:
        """Choose the classes for a model whose last layer has `width` outputs, with `known` names.

        It keeps that layer if the labels are its classes: all of them, or any if it `is_own` work.
        """
        if self._first_word and (as_numbers or self._numeric >= 0.9 * self._total):
            label, place = self._first_word
            raise InvalidArgument(
                f"{place} has the label '{label:.40}', which is no number; mend it"
            )
        if as_numbers or (self._has_fractions and not self._first_word):
            return Classes((), {}, width != 1)
        if self._are_typed:
            self._check_spellings()
        for names in (known, [str(i) for i in range(width)]):
            places = {name.casefold(): i for i, name in enumerate(names)}
            numbers = {x: places.get(x.casefold(), -1) for x in self.counts}
            covers = len(set(numbers.values())) == width or (is_own and names is known)
            if len(places) == width and covers and -1 not in numbers.values():
                return Classes(names, numbers, False)
        self._check_classes()
        names = sorted(self.counts, key=lambda x: (as_number(x) is None, as_number(x), x))
        return Classes(names, {name: i for i, name in enumerate(names)}, True)
