"""The packages for Windows, under Wine. `./dev test windows` builds them, and runs these."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onward
import pytest
import sdk_header

import onnx
from native.test_native import classifier, numbers  # noqa: F401
from operators.test_onnx_cases import EXCLUDED, ROOT
from packages.binaries import library_name, wheel_name
from packages.places import CACHE
from packages.platforms import WINDOWS
from support.gpus import CPU, CUDA, DML
from support.helpers import assert_close, floats, parse, run_onnxruntime
from support.onnx_cases import CASE_COUNTS, cases_folder
from support.paths import EXCLUSIONS
from support.training_models import convolutional

pytestmark = pytest.mark.windows

BUILD = ROOT / "build/windows"
STAND_IN = BUILD / "stand-in/DirectML.dll"
HOME = CACHE / "windows"
OLDEST_NUMPY = {"3.10": "1.23.5", "3.11": "1.23.5", "3.12": "1.26.4"}


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def wine(*command, cwd=None, **more):
    """Run a command under Wine, and return its status and all that it printed."""
    HOME.mkdir(parents=True, exist_ok=True)
    own = {"WINEPREFIX": HOME / "wine", "WINEDEBUG": "-all", "WINE_D3D_CONFIG": "renderer=vulkan"}
    own |= {"LC_ALL": "C.UTF-8", "PYTHONUTF8": "1", "PYTHONPATH": "", "VKD3D_DEBUG": "none"}
    own["OCL_ICD_VENDORS"] = HOME / "none"  # PoCL takes over signals that Wine needs for itself.
    done = subprocess.run(
        ["wine", *(windows_path(each) if isinstance(each, Path) else each for each in command)],
        env=os.environ | own | more,
        cwd=cwd,
        stdin=subprocess.PIPE,
        capture_output=True,
        text=True,
    )
    return done.returncode, done.stdout, done.stderr


def succeed(*command, **more):
    status, output, errors = wine(*command, **more)
    assert status == 0, output[-3000:] + errors
    return output


def install(wheel, version, folder):
    """Return a Python that has installed the wheel, in a folder whose name is not ASCII."""
    # numpy 2 calls functions that Wine lacks, and pip reads markers for this machine.
    more = [f"numpy=={OLDEST_NUMPY[version]}", "colorama", "exceptiongroup", "tomli"]
    platform = ["--platform", "win_amd64", "--python-version", version, "--only-binary", ":all:"]
    command = [sys.executable, "-m", "pip", "-q", "download", "-d", folder / "wheels", *platform]
    subprocess.run([*command, wheel, *more], check=True)
    home = shutil.copytree(WINDOWS.python(version), folder / "Pyth\u00f6n", symlinks=True)
    # Python 3.12 asks WMI about the system if it has this module, and under Wine that hangs.
    (home / "DLLs/_wmi.pyd").unlink(missing_ok=True)
    arguments = ["--no-index", "-f", folder / "wheels", f"{windows_path(wheel)}[dml]"]
    succeed(home / "python.exe", "-m", "pip", "install", *arguments)
    return home / "python.exe"


def wheel_for(version):
    return ROOT / "dist" / wheel_name(WINDOWS, version, onward.__version__)


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Return the newest wheel's Python, with our stand-in for DirectML beside its engine."""
    python = install(wheel_for("3.12"), "3.12", tmp_path_factory.mktemp("windows"))
    shutil.copy(STAND_IN, package_of(python) / "lib")
    return python


def package_of(python):
    return python.parent / "Lib/site-packages/onward"


def node_tests(python, *flags):
    runner = package_of(python) / "lib/onward-test-runner.exe"
    return succeed(runner, *flags, cases_folder() / "node").splitlines()


def test_onnxs_cases_on_the_cpu(python, tmp_path):
    """Windows has none of the image codecs."""
    images = [path.name for path in (cases_folder() / "node").glob("test_image_decoder_*")]
    (tmp_path / "skip.txt").write_text(EXCLUSIONS.read_text() + "\n".join(images))
    lines = node_tests(python, "--skip", tmp_path / "skip.txt")
    skipped = len(EXCLUDED) + len(images)
    assert sum(line.startswith("PASS") for line in lines) == CASE_COUNTS["node"] - skipped


@pytest.mark.parametrize("family", ["test_conv_with", "test_gather", "test_layer_normalization_2d"])
def test_onnxs_cases_through_direct3d(family, python):
    lines = node_tests(python, "--provider", DML, "--match", family)
    assert sum(line.endswith(" on the device") for line in lines) >= 4


def test_the_manifest_has_the_providers_and_the_bundled_file(tmp_path):
    (wheel,) = BUILD.glob("onward-*+cpu.cuda.dml.opencl-cp310-cp310-win_amd64.whl")
    python = install(wheel, "3.10", tmp_path)
    assert statuses(python)[DML]["libraries"][0].lower().endswith("onward\\lib\\directml.dll")
    manifest = json.loads(succeed(python, "-m", "onward", "manifest", "--json"))
    assert {CPU, CUDA, DML} <= set(manifest["providers"])
    digest = hashlib.sha256(STAND_IN.read_bytes()).hexdigest()
    assert {"path": "lib/DirectML.dll", "sha256": digest} in manifest["binaries"]
    assert [x["use"] for x in manifest["dependencies"] if x["name"] == "DirectML"] == ["bundled"]
    assert succeed(python, "-m", "onward", "manifest", "--verify").count("is intact") == 5


def statuses(python, **more):
    output = succeed(python, "-m", "onward", "providers", "--json", **more)
    return {each["name"]: each for each in json.loads(output)}


def test_the_bundled_file_loads_or_else_the_systems_and_no_other(python, tmp_path):
    bundled = package_of(python) / "lib/DirectML.dll"
    system = HOME / "wine/drive_c/windows/system32"
    for decoy in (tmp_path, python.parent):
        shutil.copy(STAND_IN, decoy)
    try:
        shutil.copy(STAND_IN, system)
        found = statuses(python, cwd=tmp_path)
        assert found[DML]["libraries"][0].lower() == windows_path(bundled).lower()
        assert "nvcuda.dll was not found" in found[CUDA]["reason"]
        assert "has feature level 3" in statuses(python, STAND_IN_LEVEL="3")[DML]["reason"]
        bundled.unlink()
        loaded = statuses(python, cwd=tmp_path)[DML]["libraries"][0]
        assert loaded.lower() == "c:\\windows\\system32\\directml.dll"
        (system / "DirectML.dll").unlink()
        assert "DirectML.dll was not found" in statuses(python, cwd=tmp_path)[DML]["reason"]
    finally:
        (system / "DirectML.dll").unlink(missing_ok=True)
        shutil.copy(STAND_IN, bundled)


@pytest.mark.parametrize("version", OLDEST_NUMPY)
def test_what_a_user_does(version, rng, tmp_path):
    python = install(wheel_for(version), version, tmp_path)
    shutil.copy(STAND_IN, package_of(python) / "lib")
    model, x = convolutional(rng), floats(rng, 3, 3, 8, 8)
    steps = " ".join(f"x{i + 1} = {('Sin', 'Cos')[i % 2]}(x{i})" for i in range(100))
    chain = parse(f"(float[n, 3, 8, 8] x) => (float[] x100) {{ x0 = Identity(x) {steps} }}")
    (y,), (chained,) = (run_onnxruntime(each, {"x": x}) for each in (model, chain))
    np.savez(tmp_path / "data.npz", x=x, y=y, chained=chained)
    onnx.save(chain, tmp_path / "chain.onnx")
    external = {"save_as_external_data": True, "location": "\u00fc.data", "size_threshold": 400}
    onnx.save(model, tmp_path / "r\u00e9seau \u7f51\u7edc.onnx", **external)
    assert "all is well" in succeed(python, ROOT / "tests/python/windows/user.py", tmp_path)


def test_the_commands(python):
    assert " 0 failed" in succeed(python, "-m", "onward", "check", "dml", "--quick")
    program = "import onnxruntime, sys; print(sys.argv[1]); sys.exit(3)"
    assert wine(python, "-m", "onward", "exec", "-c", program, "a b")[:2] == (3, "a b\n")


def exports_of(binary):
    dump = subprocess.check_output(["x86_64-w64-mingw32-objdump", "-p", binary], text=True)
    return re.findall(r"(?m)^\t\[ *\d+\] (\w\S*)$", dump), re.findall("DLL Name: (.*)", dump)


def test_one_dll_has_the_engine_and_the_cpp_runtime(python):
    package = package_of(python)
    exports, _ = exports_of(package / "lib/libonward.dll")
    assert {"onward_version", "__cxa_throw", "pthread_self"} <= set(exports)
    assert len(exports) < 30_000  # Windows allows 65,535.
    assert "libonward.dll" in exports_of(next(package.glob("_core*.pyd")))[1]
    exports, needs = exports_of(package / "lib/onnxruntime.dll")
    appenders = [f"OrtSessionOptionsAppendExecutionProvider_{x}" for x in ("CPU", "CUDA", "DML")]
    assert (exports, needs) == (["OrtGetApiBase", *appenders], ["KERNEL32.dll", "msvcrt.dll"])


def test_importing_does_not_offer_our_dll_to_other_packages(python):
    program = "import ctypes, onward; print(onward.compat.library_path().is_file())\n"
    status, output, errors = wine(python, "-c", program + "ctypes.CDLL('onnxruntime.dll')")
    assert (status, output, "FileNotFoundError" in errors) == (1, "True\n", True)


@pytest.fixture
def c_program(python, tmp_path):
    """Return a command that runs a model on onnxruntime.dll, which its own folder lacks."""
    if "ONWARD_ORT" not in os.environ:
        pytest.skip("needs onnxruntime's headers")
    headers = Path(os.environ["ONWARD_ORT"], "cpp/include/onnxruntime/core/session")
    (tmp_path / "\u00e4pp").mkdir()
    program, model = tmp_path / "\u00e4pp/run_model.exe", tmp_path / "\u7f51\u7edc.onnx"
    inputs = [Path(__file__).with_name("run_model.c"), package_of(python) / "lib/onnxruntime.dll"]
    compiler = ["x86_64-w64-mingw32-gcc-posix", "-municode", "-isystem", headers]
    subprocess.run([*compiler, *inputs, "-o", program], check=True)
    onnx.save(parse("(float[3] x) => (float[3] y) { r = Relu(x) y = Mul(r, r) }"), model)
    return program, model


def test_a_c_program_runs_a_model_on_copies_of_the_dlls(c_program, python):
    program, model = c_program
    for name in ("onnxruntime.dll", "libonward.dll"):
        shutil.copy(package_of(python) / "lib" / name, program.parent)
    assert succeed(program, model) == "0 4 9\n"
    status, _, errors = wine(program, model.with_name("absent.onnx"))
    assert (status, errors.startswith("error 3: ")) == (1, True)


def test_a_c_program_runs_a_model_under_exec(c_program, python):
    assert succeed(python, "-m", "onward", "exec", *c_program) == "0 4 9\n"


def test_the_dll_says_that_it_lacks_its_engine(c_program, python):
    shutil.copy(package_of(python) / "lib/onnxruntime.dll", c_program[0].parent)
    status, _, errors = wine(*c_program, cwd=package_of(python) / "lib")
    assert (status, "libonward.dll was not found; copy libonward.dll" in errors) == (2, True)


def test_a_c_program_builds_on_the_archive(classifier, tmp_path):  # noqa: F811
    shutil.unpack_archive(ROOT / "dist" / library_name(WINDOWS, onward.__version__), tmp_path)
    (prefix,) = tmp_path.glob("libonward-*")
    program, source = prefix / "bin/classify.exe", ROOT / "examples/native/classify.c"
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", "-lonward", "-o", program]
    subprocess.run(["x86_64-w64-mingw32-gcc-posix", source, *flags], check=True)
    (model, *row), expected = classifier
    printed = succeed(program, model.rename(model.with_name("model.onnx")), *row)
    assert_close([numbers(printed)], [expected], 1e-4)


def test_the_extras_are_valid_together():
    with zipfile.ZipFile(wheel_for("3.10")) as archive:
        (name,) = (each for each in archive.namelist() if each.endswith("/METADATA"))
        extras = re.findall("Provides-Extra: (.*)", archive.read(name).decode())
    assert {"cuda", "dml"} <= set(extras)


def test_our_structs_and_numbers_are_the_sdks(tmp_path):
    def compiles(header):
        (tmp_path / "DirectML.h").write_text(header)
        flags = ["-std=c++20", "-fsyntax-only", f"-I{ROOT}/src", f"-I{tmp_path}"]
        source = ROOT / "src/providers/dml/windows/sdk_check.cpp"
        return subprocess.run(["x86_64-w64-mingw32-g++-posix", *flags, source]).returncode == 0

    header = sdk_header.header()
    assert compiles(header)
    assert not compiles(header.replace("float Alpha; float Beta;", "float Beta; float Alpha;"))


def test_our_interfaces_are_the_sdks():
    source = (ROOT / "src/providers/dml/windows/interfaces.h").read_text()
    slots = {"IUnknown": 3}
    for name, base, body in re.findall(r"(?s)struct (IDML\w+) : (\w+) \{(.*?)\n\};", source):
        guid, methods = sdk_header.interface(name)
        if "kId" in body:
            digits = re.findall("0x([0-9a-f]+)", body)
            assert "".join(digits) == re.sub("[{}-]", "", guid)
        ours = re.findall(r"STDMETHODCALLTYPE (\w+)\((.*)\)", body)
        for i, (method, parameters) in enumerate(ours):
            count = len(parameters.split(",")) * bool(parameters) - ("result" in parameters)
            assert methods[i] == (slots[base] + i, method, count)
        slots[name] = slots[base] + len(ours)
    assert len(slots) == 10
