"""`./dev gpu`, as far as it can be tried quickly. `./dev gpu rehearse` tries all of it."""

import os
import subprocess

import pack
import pytest
import run
from parts import PARTS, Part, Setup, library_path

from support.gpus import on_cuda_double, real_nvrtc, run_python
from support.paths import ROOT


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    assert pack.pack(folder / "kit", [], "3.12") < 55
    return Setup(True, folder / "kit", folder / "build")


def test_the_limits_hold_the_whole_to_twenty_minutes_and_each_part_to_ten():
    build, *others = (make(Setup(False)).seconds + run.GRACE_SECONDS for make in PARTS.values())
    assert build + sum(others) < 20 * 60
    assert build + max(others) < 10 * 60


def test_a_part_that_fails_or_hangs_keeps_its_results_and_stops_no_other(tmp_path):
    def part(name, seconds, *scripts):
        return Part(name, seconds, [[["sh", "-c", script]] for script in scripts], "^result")

    parts = [
        part("hangs", 3, "trap '' INT; printf 'result 1'; sleep 1000 & wait", "echo result 2"),
        part("fails", 600, "echo result 1; kill -KILL $$", "echo result 2"),
        part("silent", 600, "true"),
        part("works", 600, "echo result 1"),
    ]
    assert not run.run_parts(parts, {}, tmp_path)
    verdicts = [line[:21].split() for line in (tmp_path / "summary.txt").read_text().splitlines()]
    assert [" ".join(words) for words in verdicts] == [
        "hangs OUT OF TIME",
        "fails FAILED",
        "silent FAILED",
        "works passed",
    ]
    found = [(tmp_path / f"{each.name}.txt").read_text().count("\nresult") for each in parts]
    assert found == [1, 2, 0, 1]


def test_the_build_finds_its_libraries_in_the_kit(setup):
    ((configure,), *_) = PARTS["build"](setup).steps
    subprocess.run(configure, cwd=ROOT, env=os.environ | setup.environment(), check=True)
    found = (setup.build / "CMakeCache.txt").read_text().splitlines()
    needs = [line for line in found if line.startswith("ONWARD_") and "_INCLUDE_DIR:" in line]
    needs += [line for line in found if line.startswith("nanobind_DIR:")]
    assert len(needs) == 12
    assert all(str(setup.kit) in line for line in needs), needs
    assert not any("GTest" in line for line in found)


def test_the_node_tests_run_from_the_kit(setup, tmp_path, monkeypatch):
    setup = Setup(True, setup.kit, tmp_path)
    (tmp_path / "tools").symlink_to(ROOT / "build/release/tools")
    for name, value in on_cuda_double(tmp_path).items():
        monkeypatch.setenv(name, str(value))
    assert run.run_parts([PARTS["nodes"](setup)], setup.environment(), tmp_path)


def test_the_native_runner_is_told_where_nvidias_wheels_lie(monkeypatch):
    monkeypatch.delenv("ONWARD_LIBRARY_PATH", raising=False)
    *wheels, usual_places = library_path().split(os.pathsep)
    assert (str(real_nvrtc().parent) in wheels, usual_places) == (True, "")


def test_the_checks_need_no_more_than_that_machine_has(setup):
    (*_, ((_, _, _, *arguments),)) = PARTS["tests"](setup).steps
    script = f"""import runpy, sys
sys.path.append("{ROOT}/bench")
import cores
try: runpy.run_module("pytest", run_name="__main__")
finally: print("Imported:", *sys.modules)"""
    status, output = run_python("-c", script, *arguments, "--collect-only", **setup.environment())
    assert status == 0, output
    imported = set(output.partition("Imported:")[2].split())
    assert "check_graphs" in imported
    assert not imported & {"mpi4py", "onnxruntime_genai", "openvino"}
