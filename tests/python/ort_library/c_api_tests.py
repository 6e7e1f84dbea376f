"""Run onnxruntime's own tests of its C API on a library, and print the output of each failure.

PYTHONPATH=tests/python:bench python -m ort_library.c_api_tests [LIBRARY] [--only TEXT]
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.native_clients import cached, installed, real_library
from ort_library import c_api_build, c_api_models

SECONDS = 60
"""A test that takes longer than this has hung."""


def lay_out(folder, library, testdata):
    """Fill a folder with what the program expects around it, and return its environment."""
    shutil.copytree(testdata, folder / "testdata")
    for path in (*c_api_build.built().glob("*.so"), c_api_build.built() / "tests"):
        (folder / path.name).symlink_to(path)
    # A library may find its other parts beside its own name, so its folder is searched first.
    own = library.absolute()
    place = own.parent if own.name == "libonnxruntime.so.1" else installed(own, folder / "lib")
    return os.environ | {"LD_LIBRARY_PATH": str(place), "ORT_DISABLE_TELEMETRY": "1"}


def run_in(folder, environment, *arguments):
    command = ["timeout", "--verbose", "--signal=KILL", str(SECONDS), "./tests", *arguments]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    return subprocess.run(command, cwd=folder, env=environment, **output)


def models():
    def build(folder):
        c_api_models.write(folder)
        # One of the tests saves a model in onnxruntime's own format, which two others need.
        with tempfile.TemporaryDirectory() as name:
            environment = lay_out(Path(name), real_library(), folder)
            run_in(name, environment, "--gtest_filter=*.ConvertOnnxModelToOrt").check_returncode()
            shutil.copy(f"{name}/testdata/foo_1.onnx.test_output.ort", folder / "foo_1.onnx.ort")

    return cached("c-api-models", [Path(c_api_models.__file__)], build)


def run_alone(library, *arguments):
    with tempfile.TemporaryDirectory() as name:
        return run_in(name, lay_out(Path(name), library, models()), *arguments)


def names():
    listing = run_alone(real_library(), "--gtest_list_tests")
    listing.check_returncode()
    found, suite = [], ""
    for line in listing.stdout.splitlines():
        if line.startswith(" "):
            found.append(suite + line.split()[0])
        else:
            suite = line.split()[0]
    return [name for name in found if "DISABLED_" not in name]


def failures(library, tests):
    """Return the output of each test that does not pass. Each has its own process and folder."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda test: run_alone(library, f"--gtest_filter={test}"), tests)
        return {
            test: f"{done.stdout}The exit status was {done.returncode}."
            for test, done in zip(tests, results, strict=True)
            if done.returncode or f"[       OK ] {test}" not in done.stdout
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("library", nargs="?", type=Path, help="default: onnxruntime's own")
    parser.add_argument("--only", default="", metavar="TEXT", help="tests whose names hold this")
    parser.add_argument(
        "--lay-out", type=Path, metavar="FOLDER", help="only put the program there, to debug it"
    )
    arguments = parser.parse_args()
    library = arguments.library or real_library()
    if not library.is_file():
        parser.error(f"there is no file {library}")
    if arguments.lay_out:
        place = lay_out(arguments.lay_out.absolute(), library, models())["LD_LIBRARY_PATH"]
        print(f"cd {arguments.lay_out} && LD_LIBRARY_PATH={place} ./tests --gtest_filter=NAME")
        return
    tests = [name for name in names() if arguments.only in name]
    if arguments.library:
        hopeless = failures(real_library(), tests)
        print(f"These fail on onnxruntime too, and are left out: {' '.join(hopeless)}\n")
        tests = [name for name in tests if name not in hopeless]
    failed = failures(library, tests)
    for name, output in failed.items():
        print(f"=== {name}\n{output}\n")
    print(*failed, f"{len(tests) - len(failed)} of {len(tests)} pass.", sep="\n")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
