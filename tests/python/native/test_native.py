"""The C and C++ examples, built against an installed copy of the library."""

import os
import re
import subprocess

import numpy as np
import onward
import pytest

import onnx
from support import small_language_models
from support.helpers import assert_close, floats, parse, run_onnxruntime, with_domain
from support.paths import ROOT

EXAMPLES = ROOT / "examples" / "native"
STRICT = "-Wall -Wextra -Wpedantic -Werror"


def call(*command, **environment):
    return subprocess.check_output(command, env={**os.environ, **environment}, text=True)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Install the library, and then move it, as a package manager would."""
    folder = tmp_path_factory.mktemp("native")
    call("cmake", "--install", ROOT / "build" / "release", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def built(prefix):
    folder = prefix.parent / "build"
    flags = [f"-DCMAKE_{language}_FLAGS={STRICT}" for language in ("C", "CXX")]
    flags += [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_NO_SYSTEM_FROM_IMPORTED=ON"]
    call("cmake", "-S", EXAMPLES, "-B", folder, "-G", "Ninja", *flags)
    call("cmake", "--build", folder)
    return folder


@pytest.fixture
def classifier(rng, tmp_path):
    """Return a model's path and an input row as arguments, and the expected probabilities."""
    graph = "(float[n, 4] x) => (float[n, 3] y) { s = MatMul(x, w) y = Softmax<axis = 1>(s) }"
    model, x = parse(graph, w=floats(rng, 4, 3)), floats(rng, 1, 4)
    onnx.save(model, tmp_path / "mödel.onnx")
    return [tmp_path / "mödel.onnx", *map(str, x[0])], run_onnxruntime(model, {"x": x})[0][0]


def numbers(text):
    return np.array(text.split(), np.float32)


def test_the_c_example(built, classifier):
    arguments, expected = classifier
    assert_close([numbers(call(built / "classify_c", *arguments))], [expected], 1e-4)
    failed = subprocess.run([built / "classify_c", *arguments[:-1]], capture_output=True, text=True)
    assert (failed.returncode, failed.stderr) == (
        1,
        "error: input 'x': expected shape [n, 4], got [1, 3]\n",
    )


def test_the_cpp_example(built, classifier):
    arguments, expected = classifier
    np.testing.assert_array_equal(
        numbers(call(built / "classify_cpp", *arguments)), expected == expected.max()
    )


def test_the_generation_example(built, tmp_path):
    folder = small_language_models.bigram(tmp_path, np.roll(np.eye(5), 1, 1))
    assert call(built / "generate_c", folder, "1", "3").split() == ["4", "0", "1", "2"]


def test_the_training_example(built, tmp_path):
    graph = "(float[n, 1] x) => (float[n, 1] y) { y = Gemm(x, w, b) }"
    onnx.save(parse(graph, w=np.zeros((1, 1), "f"), b=np.zeros(1, "f")), tmp_path / "a.onnx")
    assert float(call(built / "train_c", tmp_path / "a.onnx", tmp_path / "b.onnx")) < 1e-8
    assert_close(
        run_onnxruntime(tmp_path / "b.onnx", {"x": np.float32([[10]])}), [np.float32([[21]])]
    )


def test_pkg_config_finds_it(prefix, classifier, tmp_path):
    (description,) = prefix.glob("**/onward.pc")
    flags = call(
        "pkg-config", "--cflags", "--libs", "onward", PKG_CONFIG_PATH=str(description.parent)
    )
    call(
        "cc",
        "-std=c99",
        *STRICT.split(),
        EXAMPLES / "classify.c",
        *flags.split(),
        "-o",
        tmp_path / "a",
    )
    arguments, expected = classifier
    output = call(tmp_path / "a", *arguments, LD_LIBRARY_PATH=str(description.parents[1]))
    assert_close([numbers(output)], [expected], 1e-4)


def test_the_library_exports_the_header_and_nothing_else(prefix):
    (library,) = prefix.glob("**/libonward.so.1")
    symbols = {
        line.split()[-1].split("@")[0]
        for line in call("nm", "-D", "--defined-only", library).splitlines()
    }
    header = "".join(path.read_text() for path in (prefix / "include" / "onward").glob("*.h"))
    # The others serve our own binaries: see test_one_engine.py and test_stand_in.py.
    public = {name for name in symbols if not name.startswith(("ONWARD_", "_Z", "onward_ort_"))}
    assert public == set(re.findall(r"ONWARD_API [^(#]*?(onward_\w+)\(", header))


def test_a_library_of_operators_serves_python(built, rng):
    model = with_domain(
        parse("""(float[n] x) => (float[n] y, int64[m] places) {
        s = com.example.Snake<frequency = 3.0>(x)
        y = Neg(s)
        places = com.example.Above<threshold = 0.5>(x) }""")
    )
    options = onward.SessionOptions()
    options.register_custom_ops_library(built / "libexample_operators.so")
    x = floats(rng, 100_000)
    outputs = onward.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})
    assert_close(outputs, [-(x + np.sin(3 * x) ** 2 / 3), np.flatnonzero(x > 0.5)])

    model.graph.node[0].attribute[0].f = 0
    with pytest.raises(onward.errors.Fail, match=r"Snake node.*a frequency other than 0"):
        onward.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})
    with pytest.raises(onward.errors.InvalidArgument, match="exists already"):
        options.register_custom_ops_library(built / "libexample_operators.so")


def test_another_kind_of_library_is_named(tmp_path):
    (tmp_path / "a.c").write_text("int other;")
    call("cc", "-shared", "-fPIC", tmp_path / "a.c", "-o", tmp_path / "a.so")
    for name, expected in {
        "a.so": "does not define onward_operator_v1, or onnxruntime's RegisterCustomOps",
        "a.c": "cannot load the library",
        "b.so": "no file",
    }.items():
        with pytest.raises(onward.errors.Error, match=expected):
            onward.SessionOptions().register_custom_ops_library(tmp_path / name)
