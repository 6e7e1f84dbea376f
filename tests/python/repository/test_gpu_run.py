"""`./dev gpu`, as far as it can be tried quickly. `./dev gpu rehearse` tries all of it."""

import os
import sys

import pack
import pytest
import run
from parts import PARTS, Part, Setup, library_path

from support.gpus import on_cuda_double, real_nvrtc, run_python
from support.paths import ROOT


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    python = "{}.{}".format(*sys.version_info)
    assert pack.pack(folder / "kit", ROOT / "build/release", [], python) < 55
    return Setup(True, folder / "kit", folder / "work")


def test_the_limits_hold_the_whole_to_twenty_minutes_and_each_part_to_ten():
    limits = [make(Setup(False)).seconds + run.GRACE_SECONDS for make in PARTS.values()]
    assert sum(limits) < 20 * 60
    assert max(limits) < 10 * 60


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


def test_the_node_tests_run_from_the_kit(setup, tmp_path, monkeypatch):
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
sys.modules |= dict.fromkeys(["llguidance", "mpi4py", "onnxruntime_genai", "openvino", "soundfile"])
sys.path.append("{ROOT}/bench")
import cores, onward
assert onward.__file__.startswith("{setup.kit}")
try: runpy.run_module("pytest", run_name="__main__")
finally: print("Imported:", *sys.modules)"""
    status, output = run_python("-c", script, *arguments, "--collect-only", **setup.environment())
    assert status == 0, output
    assert "check_graphs" in output.partition("Imported:")[2].split()
