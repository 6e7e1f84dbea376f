"""Reading and writing ONNX files, sound and otherwise."""

import gzip
import io
import pickle
import zipfile

import numpy as np
import pytest
from onward import _core, errors
from onward._config import session_config
from onward._options import SessionOptions

import onnx
from onnx import TensorProto, helper
from support.helpers import (
    LEVELS,
    assert_close,
    check,
    f32,
    floats,
    load,
    one_node,
    parse,
    run_onnxruntime,
    with_domain,
)


def linear_model(rng):
    return parse("(float[n, 90] x) => (float[n, 90] y) { y = MatMul(x, w) }", w=floats(rng, 90, 90))


def save_external(model, path, **entries):
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    stored = onnx.load(path, load_external_data=False)
    for entry in stored.graph.initializer[0].external_data:
        entry.value = str(entries.get(entry.key, entry.value))
    path.write_bytes(stored.SerializeToString())


def zipped(name):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(name, "x")
    return data.getvalue()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html>\n<html><body>Not found</body></html>", "HTML page"),
        (zipped("model/data.pkl"), "PyTorch archive"),
        (zipped("model.onnx"), "zip archive"),
        (pickle.dumps({"a": 1}, 2), "pickle"),
        (gzip.compress(b"model"), "gzip"),
        (b'\x0a\0\0\0\0\0\0\0{"a": 1}  ', "safetensors"),
        (b"some notes about the model", "not recognised"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named_for_what_they_are(tmp_path, contents, message):
    (tmp_path / "model.onnx").write_bytes(contents)
    with pytest.raises(errors.InvalidProtobuf, match=f"model.onnx.*{message}"):
        load(tmp_path / "model.onnx")


def test_a_missing_file_or_a_folder(tmp_path):
    with pytest.raises(errors.NoSuchFile, match=r"no file .*absent.onnx"):
        load(tmp_path / "absent.onnx")
    with pytest.raises(errors.NoSuchFile, match="is a folder"):
        load(tmp_path)


def test_every_truncation_is_refused():
    model = parse("(float[2] x) => (float[2] y) { y = Add(x, w) }", w=f32([1, 2]))
    del model.opset_import[1:]
    whole = model.SerializeToString()
    for length in range(1, len(whole)):
        with pytest.raises(errors.InvalidProtobuf, match="truncated"):
            load(whole[:length])


def test_all_unsupported_operators_are_listed_at_once():
    model = parse("""(float[1] x, bool c) => (float[1] y) {
        [first] a = Frobnicate(x)
        [second] b = Frobnicate(a)
        y = If(c) <then_branch = t () => (float[1] p) { [inner] p = local.Twiddle(b) },
                   else_branch = e () => (float[1] q) { q = Relu(b) }> }""")
    with pytest.raises(errors.NotImplemented) as raised:
        load(model)
    assert "Frobnicate (opset 17): nodes 'first', 'second'" in str(raised.value)
    assert "local.Twiddle (opset 1): node 'inner'" in str(raised.value)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Relu(z)", "nothing produces 'z'"),
        ("a = Relu(y) y = Relu(a)", "nothing produces"),
        ("y = Relu(x) y = Neg(x)", "'y' is defined twice"),
        ("y = Add(x)", "input 1 is required"),
        ("y = Softmax<axis = 3>(x)", "axis 3 is out of range"),
        ("y = Softmax<axis = 0.5>(x)", "'axis' to be an integer"),
        ("y = Transpose<perm = [0, 0]>(x)", "given twice"),
    ],
)
def test_an_invalid_graph_is_explained(body, message):
    with pytest.raises(errors.InvalidGraph, match=message):
        load(parse(f"(float[2, 2] x) => (float[] y) {{ {body} }}"))


def test_an_unknown_attribute_is_refused_not_ignored():
    with pytest.raises(errors.NotImplemented, match="no attribute 'leak'"):
        load(parse("(float[2] x) => (float[2] y) { y = Relu<leak = 0.1>(x) }"))


def test_harmless_oddities_are_accepted():
    model = parse("(float[n] x) => (float[7, 7] y) { y = Neg(a) a = Abs(x) }")
    model.ir_version = 99
    assert load(model).run(None, {"x": [1]})[0] == [-1]


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT16, TensorProto.INT4, TensorProto.UINT64])
def test_tensors_in_typed_fields(dtype):
    model = parse("() => (float[] y) { y = Cast<to = 1>(w) }")
    model.graph.initializer.append(helper.make_tensor("w", dtype, [3], [1, 7, 2]))
    assert load(model).run(None, {})[0].tolist() == [1, 7, 2]


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    model = parse("() => (float[] y) { y = Neg(w) }")
    values = onnx.numpy_helper.from_array(f32([7, 8]), "w")
    places = onnx.numpy_helper.from_array(np.array(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
    assert load(model).run(None, {})[0].tolist() == [[0, -7, 0], [0, 0, -8]]
    model.graph.sparse_initializer[0].dims[1] = 2
    with pytest.raises(errors.InvalidGraph, match="index outside shape"):
        load(model)


@pytest.mark.full
def test_a_model_over_two_gigabytes(tmp_path):
    rows = 2**21 + 1
    model = parse("(int64[n] i) => (float[n, 256] y) { y = Gather(w, i) }")
    weights = model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[rows, 256])
    weights.data_location = TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="weights.bin")
    (tmp_path / "big.onnx").write_bytes(model.SerializeToString())
    with open(tmp_path / "weights.bin", "wb") as file:
        file.seek((rows - 1) * 1024)
        file.write(np.arange(256, dtype=np.float32).tobytes())
    load(tmp_path / "big.onnx", optimized_model_filepath=tmp_path / "saved.onnx")
    for name in ("big.onnx", "saved.onnx"):
        (y,) = load(tmp_path / name).run(None, {"i": [0, -1]})
        assert y.tolist() == [[0] * 256, list(range(256))]
    (tmp_path / "saved.onnx.data").unlink()


def test_tensors_that_do_not_fit_their_shapes(rng):
    model = linear_model(rng)
    weights = model.graph.initializer[0]
    weights.raw_data = weights.raw_data[:-4]
    with pytest.raises(errors.InvalidGraph, match="needs 32400 bytes, but 32396"):
        load(model)
    weights.dims[:] = [2**40, 2**40]
    with pytest.raises(errors.InvalidGraph, match="too many elements"):
        load(model)


def test_the_file_is_not_needed_after_loading(tmp_path, rng):
    model = parse(
        "(float[n, 90] x) => (float[] y, float[] z) { y = MatMul(x, w) z = Add(x, v) }",
        w=floats(rng, 90, 90),
        v=floats(rng, 90, 90),
    )
    inputs = {"x": floats(rng, 90, 90)}
    for level in LEVELS:
        onnx.save(model, tmp_path / "né w.onnx")
        session = load(tmp_path / "né w.onnx", level)
        (tmp_path / "né w.onnx").write_bytes(b"")
        assert_close(session.run(None, inputs), run_onnxruntime(model, inputs))


def test_external_data_behind_links_as_in_the_hubs_cache(tmp_path, rng):
    model, inputs = linear_model(rng), {"x": floats(rng, 2, 90)}
    expected = run_onnxruntime(model, inputs)
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    save_external(model, blobs / "model.onnx")
    assert_close(load(blobs / "model.onnx").run(None, inputs), expected)
    for name in ("model.onnx", "weights.bin"):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / f"hash-{name}"))
    assert_close(load(snapshot / "model.onnx").run(None, inputs), expected)


@pytest.mark.parametrize(
    ("entries", "error", "message"),
    [
        ({"location": "../secret.bin"}, errors.InvalidGraph, "outside the model's folder"),
        ({"location": "ABSOLUTE"}, errors.InvalidGraph, "outside the model's folder"),
        ({"location": "link.bin"}, errors.InvalidGraph, "outside the model's folder"),
        ({"location": "absent.bin"}, errors.NoSuchFile, "absent.bin' is missing"),
        ({"offset": 2**64 - 8}, errors.InvalidProtobuf, "which has only 32400"),
        ({"offset": "-1"}, errors.InvalidGraph, "offset to be a number"),
        ({"length": 8}, errors.InvalidGraph, "needs 32400 bytes"),
    ],
)
def test_bad_external_data(tmp_path, rng, entries, error, message):
    folder, secret = tmp_path / "model", tmp_path / "secret.bin"
    folder.mkdir()
    secret.write_bytes(bytes(32400))
    (folder / "link.bin").symlink_to(secret)
    entries = {key: secret if value == "ABSOLUTE" else value for key, value in entries.items()}
    save_external(linear_model(rng), folder / "model.onnx", **entries)
    with pytest.raises(error, match=message):
        load(folder / "model.onnx")


def test_saving_never_overwrites_a_data_file(tmp_path, rng):
    model, inputs = linear_model(rng), {"x": floats(rng, 2, 90)}
    onnx.save(model, tmp_path / "m.onnx")
    (tmp_path / "m.onnx.data").write_text("another model's weights")
    for _ in range(2):
        path = tmp_path / "m.onnx"
        _core.save_optimized(path, session_config(SessionOptions()), path, True)
        assert_close(run_onnxruntime(path, inputs), run_onnxruntime(model, inputs))
    assert (tmp_path / "m.onnx.data").read_text() == "another model's weights"


FUNCTION = '<domain: "local", opset_import: ["" : 17, "local" : 1]>'


def test_functions_take_attributes_and_call_each_other():
    model = parse(f"""(float[2] x) => (float[2] y) {{ y = local.Twice<slope = 0.5>(x) }}
        {FUNCTION} Twice <slope> (a) => (c) {{
            b = local.Leak<slope: float = @slope>(a)  c = local.Leak(b) }}
        {FUNCTION} Leak <slope: float = 0.25> (a) => (b) {{
            b = LeakyRelu<alpha: float = @slope>(a) }}""")
    assert load(model).run(None, {"x": [-8, 8]})[0].tolist() == [-1, 8]


def test_nested_subgraphs_survive_saving(tmp_path, rng):
    model = parse(
        """(float[3] x, int64 n, bool flag) => (float[3] y, float[?, 3] steps) {
        y, steps = Loop(n, , x) <body = b (int64 i, bool c, float[3] v) =>
                (bool c2, float[3] v2, float[3] seen) {
            c2 = Identity(c)  seen = Identity(v)
            v2 = If(flag) <then_branch = t () => (float[3] p) { p = Mul(v, w) },
                           else_branch = e () => (float[3] q) { q = Add(x, v) }> }> }""",
        w=floats(rng, 3),
    )
    load(model, optimized_model_filepath=tmp_path / "out.onnx")
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    for flag in (True, False):
        inputs = {"x": floats(rng, 3), "n": np.array(3), "flag": np.array(flag)}
        check(model, inputs)
        assert_close(run_onnxruntime(tmp_path / "out.onnx", inputs), run_onnxruntime(model, inputs))


def test_a_file_that_onnxruntime_optimized_for_one_machine_names_the_remedy(rng):
    model, _ = one_node("ReorderInput", [floats(rng, 1, 8, 2, 2)], domain="com.microsoft.nchwc")
    with pytest.raises(errors.NotImplemented, match="Load the original model"):
        load(with_domain(model, "com.microsoft.nchwc"))
