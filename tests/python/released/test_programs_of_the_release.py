"""The release's examples, and the snippets of its docs, run unchanged on this Onward.

They come from git's history, with the tests that ran them then. Only the engine is today's.
"""

import os
import re
import shutil
import subprocess
import sys

import pytest
from released.stored_cases import RELEASE

from support.paths import ROOT, TESTS, built

NATIVE = [
    "test_native.py::test_the_c_example",
    "test_native.py::test_the_cpp_example",
    "test_native.py::test_the_generation_example",
    "test_native.py::test_the_training_example",
    "test_native.py::test_pkg_config_finds_it",
    "test_native.py::test_a_library_of_operators_serves_python",
    "test_providers.py::test_the_example_is_built_out_of_tree_and_discovered",
]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """Return the release's files, with today's build in place of its engine."""
    folder = tmp_path_factory.mktemp("release")
    parts = ["README.md", "CONTRIBUTING.md", "pyproject.toml", "bench", "docs", "examples"]
    archive = ["git", "archive", RELEASE, *parts, "include", "tests/python"]
    files = subprocess.run(archive, cwd=ROOT, capture_output=True) if shutil.which("git") else None
    if files is None or files.returncode != 0:
        pytest.skip(f"the commit {RELEASE} is not in this checkout's history")
    subprocess.run(["tar", "-x", "-C", folder], input=files.stdout, check=True)
    (folder / ".venv").symlink_to(ROOT / ".venv")
    (folder / "build/release").mkdir(parents=True)
    for name in ("tests", "tools"):
        (folder / "build/release" / name).symlink_to(built(name))
    # The stand-ins for GPUs belong to the build, so today's tests know how to start them.
    with (folder / "tests/python/gpus.py").open("a") as module:
        module.write("from support.gpus import on_cuda_double, on_dml_interpreter\n")
    return folder


def assert_its_tests_pass(checkout, *arguments, own_headers=True):
    """Run some of the release's tests. What they install is today's library."""
    script = f'include("{built("cmake_install.cmake")}")\n'
    if own_headers:
        script += 'file(REMOVE_RECURSE "${CMAKE_INSTALL_PREFIX}/include/onward")\n'
        script += f'file(COPY "{checkout}/include" DESTINATION "${{CMAKE_INSTALL_PREFIX}}")\n'
    (checkout / "build/release/cmake_install.cmake").write_text(script)
    command = [sys.executable, "-m", "pytest", "-q", f"--basetemp={checkout / 'tmp'}", *arguments]
    environment = {key: x for key, x in os.environ.items() if not key.startswith("PYTEST_")}
    done = subprocess.run(
        command,
        cwd=checkout / "tests/python",
        env=environment | {"PYTHONPATH": str(TESTS)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]


def test_the_library_has_what_its_programs_were_linked_to(checkout):
    """A program that was built then asks for this file, and for each function in this version."""
    library = ROOT / "python/onward/lib/libonward.so.1"
    headers = "".join(path.read_text() for path in (checkout / "include/onward").glob("*.h"))
    functions = re.findall(r"ONWARD_API [^(#]*?(onward_\w+)\(", headers)
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    assert len(functions) > 50
    assert set(functions) <= set(re.findall(r"(?m) (onward_\w+)@@?ONWARD_1$", symbols))


def test_what_was_compiled_with_its_headers_runs(checkout):
    assert_its_tests_pass(checkout, *NATIVE)


@pytest.mark.full
def test_its_native_sources_compile_with_todays_headers(checkout):
    assert_its_tests_pass(checkout, *NATIVE, "test_docs.py::test_cpp", own_headers=False)


def test_its_example_without_a_download_runs(checkout):
    printed = subprocess.check_output([sys.executable, checkout / "examples/find_edges.py"])
    assert b"#" * 23 + b"       #" in printed


@pytest.mark.full
def test_its_example_that_ranks_sentences_runs(checkout):
    offline = "test_cli.py::test_without_the_hub_the_example_says_so_and_runs_another"
    online = "test_real_models.py::test_the_example_ranks_the_relevant_sentence_first"
    assert_its_tests_pass(checkout, "-m", "", offline, online)


@pytest.mark.full
@pytest.mark.parametrize(
    ("example", "test"),
    [
        ("train_fashion_mnist.py", "test_a_cnn_learns_fashion_mnist"),
        ("fine_tune_minilm.py", "test_the_published_minilm_learns_topics"),
    ],
)
def test_its_examples_that_train_run(checkout, example, test):
    then, now = (folder / "examples" / example for folder in (checkout, ROOT))
    if now.exists() and now.read_bytes() == then.read_bytes():
        pytest.skip("it takes minutes, and is the same as today's, which has a test of its own")
    assert_its_tests_pass(checkout, "-m", "", f"test_train_command.py::{test}")


@pytest.mark.full
@pytest.mark.parametrize("kind", ["python", "command", "cpp", "a_trainers_settings"])
def test_the_snippets_of_its_user_docs_run(checkout, kind):
    selection = ["-m", "", "-k", "not CONTRIBUTING"]
    assert_its_tests_pass(checkout, *selection, f"test_docs.py::test_{kind}")
