"""The small library under onnxruntime's name: how programs find it, and how it finds the engine.

Most of these tests give it a mock for an engine, whose version says which file was found.
"""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnxruntime
import onward
import pytest

from support.paths import ROOT

LIBRARY = onward.compat.library_path()
ENGINE = LIBRARY.with_name("libonward.so.1")
WORKS = f"{onnxruntime.__version__} table\n"
APPEND = "OrtSessionOptionsAppendExecutionProvider_"

MOCK = """
#include <stdio.h>
static const void* get_api(unsigned version) { return version == 14 ? "" : 0; }
static const char* get_version(void) { return NAME; }
static const void* base[] = {get_api, get_version};
const void* BASE(void) { return base; }
void* onward_ort_append_provider(const char* options, const char* name, int device) {
  static char text[99];
  sprintf(text, "%s %s %d", options, name, device);
  return text;
}
"""


def run(*command, cwd=None, **environment):
    done = subprocess.run(
        command, env=os.environ | environment, cwd=cwd, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def call(*command, **more):
    return run(*command, **more).stdout


def mock(path, name, base="onward_ort_api_base", *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    source = path.with_suffix(".c")
    source.write_text(MOCK)
    call("cc", "-shared", "-fPIC", f'-DNAME="{name}"', f"-DBASE={base}", source, "-o", path, *flags)
    return path


def build_probe(path, *flags):
    call("cc", Path(__file__).with_name("ort_probe.c"), "-o", path, *flags)
    return path


@pytest.fixture(scope="module")
def opener(tmp_path_factory):
    return build_probe(tmp_path_factory.mktemp("probe") / "opener", "-ldl")


@pytest.fixture
def copy(tmp_path):
    """Return a copy of the library, alone in an application's folder."""
    (tmp_path / "an app").mkdir()
    return Path(shutil.copy(LIBRARY, tmp_path / "an app"))


@pytest.fixture
def linked(tmp_path):
    """Return a program that has an onnxruntime of its own, with versions, and an RPATH to it."""
    (tmp_path / "versions").write_text("VERS_1.28.2 { global: OrtGetApiBase; local: *; };")
    flags = ["-Wl,-soname,libonnxruntime.so", f"-Wl,--version-script={tmp_path}/versions"]
    theirs = mock(tmp_path / "libonnxruntime.so", "theirs", "OrtGetApiBase", *flags)
    return build_probe(
        tmp_path / "linked", "-DLINKED", theirs, "-Wl,--disable-new-dtags,-rpath,$ORIGIN"
    )


def test_it_has_onnxruntimes_name_and_exports_and_no_versions():
    assert LIBRARY.name == "libonnxruntime.so.1"
    assert LIBRARY.with_name("libonnxruntime.so").read_bytes() == LIBRARY.read_bytes()
    symbols = call("nm", "-D", "--defined-only", "--format=just-symbols", LIBRARY).split()
    assert symbols == ["OrtGetApiBase", *(APPEND + name for name in ("CPU", "CUDA", "DML"))]
    dynamic = call("readelf", "--dynamic", LIBRARY)
    assert "soname: [libonnxruntime.so.1]" in dynamic
    # Without a table of the versions that it needs, the loader would abort on a versioned call.
    assert ("(VERDEF)" in dynamic, "(VERSYM)" in dynamic) == (False, True)
    assert set(re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)) <= {"libc.so.6", "libdl.so.2"}


def test_it_looks_beside_itself_then_above_then_where_the_system_does(opener, tmp_path):
    places = {"beside": "lib/onward", "above": "lib", "system": "other"}
    engines = {name: mock(tmp_path / each / ENGINE.name, name) for name, each in places.items()}
    library = shutil.copy(LIBRARY, tmp_path / "lib/onward")
    for name, engine in engines.items():
        assert call(opener, library, LD_LIBRARY_PATH=tmp_path / "other") == f"{name} table\n"
        engine.unlink()


def test_it_takes_no_engine_from_above_an_applications_folder(opener, copy, tmp_path):
    mock(tmp_path / ENGINE.name, "above")
    assert call(opener, copy, cwd=tmp_path).endswith(" null\n")


def test_a_link_and_a_relative_path_lead_to_the_real_folder(opener, copy, tmp_path):
    mock(copy.with_name(ENGINE.name), "real")
    mock(tmp_path / ENGINE.name, "beside_the_link")
    (tmp_path / "libonnxruntime.so").symlink_to(copy)
    assert call(opener, "./libonnxruntime.so", cwd=tmp_path) == "real table\n"


def test_it_forwards_the_providers(copy):
    mock(copy.with_name(ENGINE.name), "mock")
    script = f"""import ctypes, sys
for name in ("CPU", "CUDA", "DML"):
    function = ctypes.CDLL(sys.argv[1])["{APPEND}" + name]
    function.restype = ctypes.c_char_p
    print(function(b"options", 3).decode())
assert not hasattr(ctypes.CDLL(None), "onward_ort_api_base")
"""
    printed = call(sys.executable, "-c", script, copy)
    assert printed.splitlines() == ["options CPU 0", "options CUDA 3", "options DML 3"]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "libonward.so.1 was not found"),
        (lambda path: path.write_text("damaged"), "libonward.so.1: file too short"),
        (lambda path: mock(path, "old", "other"), "libonward.so.1 is too old"),
    ],
)
def test_without_an_engine_it_names_the_cause_and_the_remedy(make, cause, opener, copy):
    make(copy.with_name(ENGINE.name))
    done = run(opener, copy)
    assert done.stdout == f"{onnxruntime.__version__} null\n"
    (line,) = done.stderr.splitlines()
    assert (cause in line, "copy libonward.so.1 beside it" in line) == (True, True)


def test_copies_of_both_files_give_the_table(opener, copy):
    shutil.copy(ENGINE, copy.parent)
    assert call(opener, copy) == WORKS


def test_a_link_gives_the_table(tmp_path):
    (tmp_path / LIBRARY.name).symlink_to(LIBRARY)
    flags = ["-DLINKED", tmp_path / LIBRARY.name, "-Wl,-rpath,$ORIGIN"]
    assert call(build_probe(tmp_path / "program", *flags)) == WORKS


def test_the_cmake_install_gives_the_table_from_a_folder_of_its_own(opener, tmp_path):
    call("cmake", "--install", ROOT / "build/release", "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    link, library = sorted(prefix.rglob("*onnxruntime*"))
    assert (link.name, link.readlink()) == ("libonnxruntime.so", Path(LIBRARY.name))
    assert library.parent.name == "onward"
    assert (library.parents[1] / ENGINE.name).is_file()
    assert call(opener, link) == WORKS


def test_python_and_the_table_share_one_engine():
    get_base = ctypes.CDLL(str(LIBRARY)).OrtGetApiBase
    own = ctypes.CDLL(str(ENGINE), os.RTLD_NOLOAD).onward_ort_api_base
    get_base.restype = own.restype = ctypes.c_void_p
    assert get_base() == own()


def onward_exec(*command, **more):
    return call(sys.executable, "-m", "onward", "exec", *command, **more)


def test_exec_gives_a_native_program_the_table(opener, linked):
    assert call(linked) == "theirs table\n"
    assert onward_exec(linked) == WORKS
    assert onward_exec("linked", cwd=linked.parent) == WORKS
    assert onward_exec("sh", "-c", linked) == WORKS
    for name in ("libonnxruntime.so", "libonnxruntime.so.1"):
        assert onward_exec(opener, name) == WORKS


@pytest.mark.parametrize("name", ["a b", "a:b", "a;b"])
def test_exec_gives_the_table_from_a_path_that_the_loader_would_split(
    name, opener, linked, tmp_path
):
    (tmp_path / name).mkdir()
    package = tmp_path / name / "onward"
    package.symlink_to(Path(onward.__file__).parent)
    # The working directory leads the path, since PYTHONPATH cannot hold a colon either.
    more = {"cwd": package.parent, "TMPDIR": tmp_path}
    assert onward_exec("printenv", "ORT_LIB_PATH", **more).startswith(str(package))
    assert onward_exec(linked, **more) == WORKS
    assert onward_exec(opener, "libonnxruntime.so", **more) == WORKS

    (link,) = tmp_path.glob("onward-*")
    link.unlink()
    link.symlink_to(tmp_path)
    assert onward_exec(opener, "libonnxruntime.so", **more) == WORKS


def test_exec_sets_the_bindings_variables_and_keeps_the_users_paths(tmp_path):
    script = tmp_path / "script"
    script.write_text("#!/bin/sh\nexec env")
    script.chmod(0o755)
    given = {"LD_PRELOAD": "libm.so.6", "LD_LIBRARY_PATH": "/a:/b", "ORT_DYLIB_PATH": "/theirs"}
    expected = {
        f"LD_PRELOAD={LIBRARY}:libm.so.6",
        f"LD_LIBRARY_PATH={LIBRARY.parent}:/a:/b",
        f"ORT_DYLIB_PATH={LIBRARY}",
        f"ONNXRUNTIME_SHARED_LIBRARY_PATH={LIBRARY}",
        f"ORT_LIB_PATH={LIBRARY}",
    }
    assert expected <= set(onward_exec(script, **given).splitlines())
    assert expected <= set(onward_exec("-m", "onward", "exec", script, **given).splitlines())
