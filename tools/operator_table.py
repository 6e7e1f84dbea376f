"""Prints docs/operators.md, from the operators that the built package defines."""

import onnx.defs
from onward import _core

UPGRADED_ON_IMPORT = ("Constant", "Scatter", "Upsample")

INTRODUCTION = """\
# Operators

`tools/operator_table.py` writes this page. The default domain is supported from opset 6 to
{opset}, in each version's own meaning. [Coverage](coverage.md) has the tests and the limits.

A *primitive* operator needs a kernel. A *composite* one is defined by simpler operators, and so
runs wherever they do; the CPU has kernels for the common ones too.
"""


def render() -> str:
    defined = {n: c for n, c in _core.operators().items() if not n.startswith("onward.")}
    defined |= dict.fromkeys(UPGRADED_ON_IMPORT, True)
    standard = {f"{s.domain}.{s.name}".lstrip(".") for s in onnx.defs.get_all_schemas()}
    rows = ["| Domain | Kind | Operators |", "|---|---|---|"]
    groups: dict[tuple[str, str], list[str]] = {}
    for name in sorted(standard | set(defined)):
        domain, _, op = name.rpartition(".")
        kind = "Missing" if name not in defined else "Composite" if defined[name] else "Primitive"
        groups.setdefault((domain or "ai.onnx", kind), []).append(op)
    rows += [f"| {d} | {kind} | {', '.join(ops)} |" for (d, kind), ops in sorted(groups.items())]
    introduction = INTRODUCTION.format(opset=onnx.defs.onnx_opset_version())
    return "\n".join([introduction, *rows, ""])


if __name__ == "__main__":
    print(render(), end="")
