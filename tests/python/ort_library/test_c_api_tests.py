"""onnxruntime's own tests of its C API pass on Onward's library, but for those in the docs."""

import re

import pytest

from ort_library import c_api_tests
from ort_library.libraries import libraries  # noqa: F401
from support.paths import ROOT

pytestmark = pytest.mark.full

LEAST_ON_ONNXRUNTIME = 100
"""With fewer than this, the program or its models are broken, and a share would mean little."""


def documented_failures():
    page = (ROOT / "docs/onnxruntime-library.md").read_text()
    section = re.search(r"(?ms)^## onnxruntime's own tests$(.*?)(?=^## |\Z)", page)[1]
    first_cells = re.findall(r"(?m)^\|([^|]*)\|", section)
    return {name for cell in first_cells for name in re.findall(r"`([\w/]+\.[\w/]+)`", cell)}


def test_most_pass_and_the_docs_name_the_others(libraries):  # noqa: F811
    ours, theirs = libraries
    names = c_api_tests.names()
    passing = sorted({*names} - {*c_api_tests.failures(theirs.path, names)})
    assert len(passing) >= LEAST_ON_ONNXRUNTIME
    failed = c_api_tests.failures(ours.path, passing)
    assert len(failed) <= 0.2 * len(passing), sorted(failed)
    documented = documented_failures()
    assert {*failed} == documented, "\n".join(failed[name] for name in {*failed} - documented)
