"""Compiling onnxruntime's tests of its C API, unedited, against the headers that came with them."""

import os
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from harness.native_clients import SOURCE, build_with, cached, real_library
from support.paths import ROOT

MAIN = ROOT / "tests/ort/clients/c_api_tests_main.cpp"
MEMORY_INFO = ROOT / "tests/ort/clients/c_api_tests_memory_info.h"
TEST = SOURCE / "onnxruntime/test"
TESTDATA = TEST / "testdata"
INCLUDES = (
    SOURCE / "include/onnxruntime",
    SOURCE / "include/onnxruntime/core/session",
    SOURCE / "include/onnxruntime/core/common",
    SOURCE / "onnxruntime",
    TEST / "util/include",
)
SHIMS = {
    "onnxruntime_config.h": f'#define ORT_VERSION "{version("onnxruntime")}"\n',
    "absl/base/config.h": "",
    "core/util/thread_utils.h": '#include "core/common/path_string.h"\n',
    "core/framework/ortmemoryinfo.h": f'#include "{MEMORY_INFO}"\n',
}
"""These replace a generated header, two that bring in Abseil and Eigen, and a private type."""

LIBRARIES = {
    "custom_op_library": ["*.cc", "cpu/*.cc"],
    "custom_op_invalid_library": ["*.cc"],
    "custom_op_get_const_input_test_library": ["*.cc"],
    "custom_op_local_function": ["*.cc"],
}


def build(folder):
    for name, text in SHIMS.items():
        (folder / "shims" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "shims" / name).write_text(text)
    flags = ["-std=c++17", "-w", "-g1", "-fPIC", "-DUSE_ONNXRUNTIME_DLL"]
    flags += [f"-I{path}" for path in (folder / "shims", *INCLUDES)]
    sources = [*TEST.glob("shared_lib/*.cc"), TEST / "util/test_allocator.cc", MAIN]
    sources.sort(key=lambda path: -path.stat().st_size)
    objects = [folder / f"{i}.o" for i in range(len(sources))]
    commands = [["-c", source, "-o", o] for source, o in zip(sources, objects, strict=True)]
    for name, patterns in LIBRARIES.items():
        files = [path for pattern in patterns for path in (TESTDATA / name).glob(pattern)]
        (exports,) = (TESTDATA / name).glob("*.lds")
        linking = ["-shared", f"-Wl,--version-script={exports}", "-o", folder / f"lib{name}.so"]
        commands.append([*files, *linking])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda command: build_with("c++", *flags, *command), commands))
    # The program has no RPATH, so LD_LIBRARY_PATH chooses its library.
    libraries = [real_library(), "-lgmock", "-lgtest", "-pthread"]
    build_with("c++", *objects, *libraries, "-rdynamic", "-o", folder / "tests")
    for path in objects:
        path.unlink()


def built():
    """Return the folder with the program `tests`, and the libraries of operators that it loads."""
    return cached("c-api-tests", [Path(__file__), MAIN, MEMORY_INFO], build)
