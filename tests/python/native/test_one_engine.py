"""The extension and the test runner link to libonward, and hold no part of the engine."""

import os
import re
import subprocess
import sys

import onward
import pytest
from onward import _core

from support.paths import ROOT, RUNNER

ENGINE = onward.compat.library_path().with_name("libonward.so.1")


def call(*command, **environment):
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def defined(binary, kinds):
    """Return the names of the symbols in our namespace whose kind, as nm has it, is among these."""
    rows = (line.split() for line in call("nm", "--defined-only", binary).splitlines())
    return {name for _, kind, name in rows if kind in kinds and re.match(r"_Z[A-Z]+6onward", name)}


@pytest.mark.parametrize("binary", [_core.__file__, RUNNER], ids=["extension", "runner"])
def test_it_has_no_copy_of_the_engines_functions_or_variables(binary):
    assert "[libonward.so.1]" in call("readelf", "--dynamic", binary)
    assert defined(binary, "tT") & defined(ENGINE, "T") == set()
    # A variable that a header defines would exist twice. Types' tables may, being constant.
    variables = defined(binary, "bBdDuV") & defined(ENGINE, "bBdDuV")
    assert {name for name in variables if not re.match("_ZT[ISV]", name)} == set()


def test_the_cpp_functions_have_a_private_version_and_the_kernels_are_hidden():
    exported = call("nm", "-D", "--defined-only", "--format=just-symbols", ENGINE).split()
    private = [name for name in exported if name.startswith("_Z")]
    assert {name.split("@@")[1] for name in private} == {f"ONWARD_PRIVATE_{onward.__version__}"}
    assert all(re.match(r"_Z[A-Z]+6onward", name) for name in private)
    assert sum(bool(re.match(r"_Z[A-Z]+6onward3(cpu|gpu|dml)", name)) for name in private) < 20


def test_a_build_without_python_exports_only_the_c_functions(tmp_path):
    call("cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja")
    script = (tmp_path / "src/bindings/c/exports.map").read_text()
    assert re.findall("global: (.*);", script) == ["onward_*"]


def test_the_extension_ignores_another_libonward_on_the_path(tmp_path):
    (tmp_path / ENGINE.name).write_text("another")
    call(sys.executable, "-c", "import onward", LD_LIBRARY_PATH=tmp_path)
