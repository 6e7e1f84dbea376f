"""Typical sizes for a model's dynamic dimensions, and made-up inputs of those sizes.

Each axis gets a *role*, from its name or else from its position in its input. All axes with the
same role get the same size. That keeps an image consistent with its mask, and tokens consistent
with their past and their mask.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onward import _core
from onward._arrays import numpy_dtype
from onward.errors import InvalidArgument

_LIKELY = {
    "batch": 1,
    "channels": 3,
    # Vision transformers need this size, and it is a multiple of the 32 that detectors need.
    "height": 224,
    "width": 224,
    "depth": 16,
    # The text encoders of CLIP and SigLIP cannot take many more tokens than this.
    "sequence": 64,
    "source": 64,
    "samples": 16000,
    "mel bins": 80,
    "mel frames": 3000,
}
_SAMPLING_RATE = 16000

_ROLES_BY_NAME = {
    "batch": r"batch|^(n|b|bs)$",
    "total": r"total|past.*\+|\+.*past",
    "source": r"encoder.*(seq|len)|source|src",
    "past": r"past|cache.*(seq|len)",
    "channels": r"channel|^c$",
    "height": r"height|^h$",
    "width": r"width|^w$",
    "samples": r"samples",
    "mel bins": r"feature_size|mel",
    "mel frames": r"nb_max_frames",
    "sequence": r"seq|len|time|token|^(s|t)$",
}
_AUDIO = r"audio|wav|speech|pcm|signal|input_values"
# Some exporters give one of these names to every dynamic dimension.
_PLACEHOLDERS = (None, "?", "-1", "None", "dynamic")


def _mentions(pattern: str, name: object) -> bool:
    return isinstance(name, str) and re.search(pattern, name.lower()) is not None


def _image_roles(shape: Sequence[object]) -> list[str]:
    """Return the roles of the axes of one image, or of one volume."""
    sides = ["depth", "height", "width"][1 - len(shape) :]
    is_channels_last = shape[-1] in (1, 3, 4) and not isinstance(shape[0], int)
    return [*sides, "channels"] if is_channels_last else ["channels", *sides]


def _roles_by_place(port: _core.Port, *, has_image: bool) -> list[str | None]:
    name, shape = port["name"], port["shape"] or []
    rank = len(shape)
    is_real = "float" in port["dtype"] or port["dtype"] == "uint8"
    is_mask, is_encoders = _mentions("mask", name), _mentions("encoder|cross", name)
    last: Sequence[str | None] = []
    if is_mask and rank >= 3 and has_image and not _mentions("attention", name):
        last = ["height", "width"]
    elif is_mask and rank >= 2:
        last = ["sequence"] * (rank > 2) + ["source" if is_encoders else "total"]
    elif _mentions("past|cache", name) and rank >= 3:
        last = ["source" if is_encoders else "past", None]
    elif is_real and (rank >= 4 or (rank == 3 and _mentions("image|img|pixel", name))):
        last = _image_roles(shape if rank == 3 else shape[1:][-4:])
    elif is_real and rank > 0 and not isinstance(shape[-1], int) and _mentions(_AUDIO, name):
        last = ["samples"]
    elif rank == 3:
        length = "source" if is_encoders else "sequence"
        last = [length] if isinstance(shape[1], int) else [length, None]
    elif rank == 2 and not is_real:
        last = ["sequence"]
    first: list[str | None] = ["batch", *[None] * rank]
    return [*first[: rank - len(last)], *last]


def _roles(port: _core.Port, *, has_image: bool) -> list[str | None]:
    roles = _roles_by_place(port, has_image=has_image)
    for axis, dim in enumerate(port["shape"] or []):
        # A name of one letter says too little about the axis of a matrix.
        if len(roles) < 3 and len(str(dim)) == 1:
            continue
        named = next((role for role, form in _ROLES_BY_NAME.items() if _mentions(form, dim)), None)
        # Exporters may call any length "sequence", and may call the number of rows "samples".
        is_vague = named == "sequence" or (named == "samples" and roles[axis] == "batch")
        if named and not (is_vague and roles[axis] and (axis > 0 or named == "samples")):
            roles[axis] = named
    return roles


class Sizes:
    """Completes the inputs' shapes.

    Args:
        ports: All the inputs, by name.
        shapes: The shapes that are known, by the input's name.
        named: Sizes that are known, by the dimension's name.
    """

    def __init__(
        self,
        ports: Mapping[str, _core.Port],
        shapes: Mapping[str, list[int]],
        named: Mapping[str, int],
    ) -> None:
        has_image = any("height" in _roles(port, has_image=False) for port in ports.values())
        self._roles = {name: _roles(port, has_image=has_image) for name, port in ports.items()}
        self._shapes = shapes
        self._by_name: dict[object, int] = {}
        self._by_role: dict[str | None, int] = {}
        self._has_past = any("past" in roles for roles in self._roles.values())
        self.guesses: dict[str, int] = {}
        """These sizes were chosen from their roles alone."""
        for name, port in ports.items():
            declared = port["shape"] or []
            sizes = shapes.get(name) or declared
            for dim, size, role in zip(declared, sizes, self._roles[name], strict=False):
                size = named.get(dim, size) if isinstance(dim, str) else size
                if isinstance(size, int) and isinstance(dim, str):
                    self._by_name[dim] = size
                # A fixed size says little about other inputs, unless it is the number of tokens.
                is_tokens = role == "sequence" and len(declared) == 2
                if isinstance(size, int) and (is_tokens or not isinstance(dim, int)):
                    self._by_role.setdefault(role, size)

    def _guess(self, role: str) -> int:
        known = self._by_role
        if role == "past":
            if "total" in known and "sequence" in known:
                return max(known["total"] - known["sequence"], 0)
            # A single token is taken for a decoding step, and several tokens for the prompt.
            return _LIKELY["sequence"] if known.get("sequence") == 1 else 0
        if role == "total":
            if "samples" in known and "sequence" not in known:
                return known["samples"]
            return self._size_of("sequence") + (self._size_of("past") if self._has_past else 0)
        if role == "sequence" and "total" in known:
            return max(known["total"] - known.get("past", 0), 1)
        return _LIKELY[role]

    def _size_of(self, role: str | None) -> int:
        if role is None:
            return 1
        if role not in self._by_role:
            self._by_role[role] = size = self._guess(role)
            if role != "total":
                self.guesses[role] = size
        return self._by_role[role]

    def _resolve(self, dim: int | str | None, role: str | None) -> int:
        if isinstance(dim, int):
            return dim
        if dim in _PLACEHOLDERS:
            return self._size_of(role)
        if dim not in self._by_name:
            self._by_name[dim] = self._size_of(role)
        return self._by_name[dim]

    def shape_of(self, port: _core.Port) -> list[int]:
        if port["name"] in self._shapes:
            return self._shapes[port["name"]]
        return list(map(self._resolve, port["shape"] or [], self._roles[port["name"]]))

    def fill_of(self, port: _core.Port) -> int | None:
        """Return a number to fill an input with, if random values would not suit the shapes."""
        name = port["name"]
        if _mentions("mask", name):
            return 1
        if name == "use_cache_branch":
            return int(self._size_of("past") > 0)
        if not port["dtype"].startswith("int") or len(port["shape"] or []) > 1:
            return None
        if _mentions(r"^sr$|sampl\w*_rate", name):
            return _SAMPLING_RATE
        if _mentions(r"(^|_)(lengths?|lens?)$", name) and not self._has_past:
            return self._by_role.get("samples", self._by_role.get("sequence"))
        return None


def generate(
    port: _core.Port, shape: list[int], fill: int | None, rng: np.random.Generator
) -> NDArray[Any]:
    """Make up an input.

    Unless `fill` is given, floats are drawn from a normal distribution, and integers are 0 or 1,
    since they are often indices.
    """
    if not port["type"].startswith("tensor"):
        raise InvalidArgument(f"cannot generate '{port['name']}', a {port['type']}; use --input")
    dtype = numpy_dtype(port["dtype"])
    try:
        if dtype.kind == "O":
            return np.full(shape, "text", dtype=dtype)
        if fill is not None:
            return np.full(shape, fill).astype(dtype)
        if "float" in dtype.name:
            return rng.standard_normal(shape, dtype=np.float32).astype(dtype)
        return rng.integers(0, 2, shape).astype(dtype)
    except (ValueError, OverflowError) as error:
        raise InvalidArgument(f"cannot generate a tensor of shape {shape}: {error}") from error
