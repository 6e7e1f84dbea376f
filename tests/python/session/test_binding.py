"""OrtValue and IOBinding. Where onnxruntime has the same call, each test runs on both."""

import gc

import ml_dtypes
import numpy as np
import onnxruntime
import onward
import pytest
from onward.errors import InvalidArgument

from support.helpers import f32, parse

MODEL = parse("(float[n, 2] x) => (float[n, 2] y, int64[2] shape) { y = Neg(x) shape = Shape(x) }")
X = f32([[1, 2], [3, 4]])


@pytest.fixture(params=[onward, onnxruntime], ids=lambda module: module.__name__)
def ort(request):
    return request.param


def binding_of(ort):
    session = ort.InferenceSession(MODEL.SerializeToString())
    return session, session.io_binding()


def test_a_value_shares_its_array(ort):
    x = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(x)
    facts = (
        value.shape(),
        value.data_type(),
        value.element_type(),
        value.device_name(),
        value.tensor_size_in_bytes(),
    )
    assert facts == ([2, 2], "tensor(float)", 1, "cpu", 16)
    assert (value.is_tensor(), value.has_value(), value.is_tensor_sequence()) == (True, True, False)
    assert value.data_ptr() == x.ctypes.data
    value.update_inplace(2 * X)
    np.testing.assert_array_equal(x, 2 * X)
    np.testing.assert_array_equal(np.asarray(value), 2 * X)


def test_values_go_in_and_come_out(ort):
    session, _ = binding_of(ort)
    value = ort.OrtValue.ortvalue_from_numpy(X)
    shape, y = session.run_with_ort_values(["shape", "y"], {"x": value})
    assert (shape.numpy().tolist(), y.numpy().tolist()) == ([2, 2], (-X).tolist())
    np.testing.assert_array_equal(session.run(["y"], {"x": y})[0], X)


def test_a_sequence_is_a_value(ort):
    model = parse("(float[2] x) => (seq(float[2]) s) { s = SequenceConstruct(x, x) }")
    session = ort.InferenceSession(model.SerializeToString())
    (s,) = session.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(X[0])})
    assert (s.is_tensor(), s.is_tensor_sequence(), s.data_type()) == (
        False,
        True,
        "seq(tensor(float))",
    )


def test_raw_pointers(ort):
    session, binding = binding_of(ort)
    x, y = X.copy(), np.zeros_like(X)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("shape")
    binding.bind_output(
        name="y",
        device_type="cpu",
        device_id=0,
        element_type=1,
        shape=y.shape,
        buffer_ptr=y.ctypes.data,
    )
    for _ in range(2):
        x *= 2
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        np.testing.assert_array_equal(y, -x)
    assert [array.tolist() for array in binding.copy_outputs_to_cpu()] == [[2, 2], y.tolist()]
    assert binding.get_outputs()[1].data_ptr() == y.ctypes.data


def test_bound_values(ort):
    session, binding = binding_of(ort)
    y = ort.OrtValue.ortvalue_from_shape_and_type([2, 2], np.float32)
    binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(X))
    binding.bind_ortvalue_output("y", y)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(y.numpy(), -X)
    binding.clear_binding_inputs()
    binding.clear_binding_outputs()
    binding.bind_cpu_input("x", X[:1])
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert [value.shape() for value in binding.get_outputs()] == [[1, 2]]


@pytest.mark.parametrize(
    "dtype", [np.float32, np.float16, np.int64, np.uint8, np.bool_, np.complex64]
)
def test_dlpack_shares_memory_with_numpy(dtype):
    x = X.astype(dtype)
    for source in (x, x.__dlpack__(), onward.OrtValue.ortvalue_from_numpy(x)):
        back = np.from_dlpack(onward.OrtValue.from_dlpack(source))
        assert (back.dtype, back.ctypes.data, back.tolist()) == (x.dtype, x.ctypes.data, x.tolist())


def test_dlpack_keeps_the_memory_alive_and_follows_strides():
    value = onward.OrtValue.from_dlpack(np.arange(10**6).__dlpack__())
    capsule = value.__dlpack__()
    del value
    gc.collect()
    assert onward.OrtValue.from_dlpack(capsule).numpy()[-1] == 10**6 - 1
    assert onward.OrtValue.from_dlpack(X.T).numpy().tolist() == X.T.tolist()


def test_read_only_memory_stays_so():
    value = onward.OrtValue.from_dlpack(np.frombuffer(X.tobytes(), np.float32))
    with pytest.raises(InvalidArgument, match="read-only"):
        value.update_inplace(X)
    with pytest.raises(BufferError, match="read-only"):
        value.__dlpack__()
    with pytest.raises(InvalidArgument, match="'y' was made from a read-only array"):
        binding_of(onward)[1].bind_ortvalue_output("y", value)


def test_bfloat16_crosses_to_onnxruntime_and_back():
    x = X.astype(ml_dtypes.bfloat16)
    value = onward.OrtValue.ortvalue_from_numpy_with_onnx_type(x.view(np.uint16), 16)
    theirs = onnxruntime.OrtValue.from_dlpack(value)
    assert (theirs.data_type(), theirs.data_ptr()) == ("tensor(bfloat16)", x.ctypes.data)
    back = onward.OrtValue.from_dlpack(theirs).numpy()
    assert (back.dtype, back.tolist()) == (x.dtype, x.tolist())


def test_an_output_that_does_not_fit_writes_nothing():
    session, binding = binding_of(onward)
    y, shape = np.zeros((2, 2), np.float32), np.zeros(3, np.int64)
    binding.bind_cpu_input("x", X)
    for name, array in {"y": y, "shape": shape}.items():
        binding.bind_ortvalue_output(name, onward.OrtValue.ortvalue_from_numpy(array))
    with pytest.raises(InvalidArgument, match=r"'shape' is a tensor\(int64\) of shape \[2\], but"):
        session.run_with_iobinding(binding)
    assert not y.any()


def test_an_input_that_must_be_converted_is_read_in_each_run():
    session, binding = binding_of(onward)
    x = X.copy()
    binding.bind_cpu_input("x", x.T)
    binding.bind_output("y")
    for _ in range(2):
        x *= 2
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu()[0], -x.T)


def test_a_binding_keeps_its_arrays_and_outlives_its_session():
    _, binding = binding_of(onward)
    x = np.ones((1 << 18, 2), np.float32)
    binding.bind_cpu_input("x", 2 * x)
    binding.bind_ortvalue_output("y", onward.OrtValue.ortvalue_from_numpy(0 * x))
    del _
    gc.collect()
    binding_of(onward)[0].run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.get_outputs()[0].numpy(), -2 * x)


def test_a_binding_cannot_be_changed_during_its_run():
    options = onward.SessionOptions()
    options.register_operator("local", "Meddle", lambda x: binding.clear_binding_outputs() or x)
    model = parse("(float[n, 2] x) => (float[n, 2] y) { y = local.Meddle(x) }")
    session = onward.InferenceSession(model.SerializeToString(), options)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    with pytest.raises(onward.errors.Fail, match="this IOBinding is in a run"):
        session.run_with_iobinding(binding)
    binding.clear_binding_outputs()
    assert binding.get_outputs() == []


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda s, b: b.bind_cpu_input("z", X), "no input 'z'"),
        (lambda s, b: b.bind_output("z"), "no output 'z'"),
        (lambda s, b: b.bind_input("x", "cuda", 0, np.float32, [1], 8), "no device 'cuda'"),
        (lambda s, b: b.bind_input("x", "cpu", 0, np.float32, [1], 0), "an address, got 0"),
        (lambda s, b: b.bind_input("x", "cpu", 0, np.float32, [-1], 8), "from 0 up"),
        (lambda s, b: b.bind_input("x", "cpu", 0, "nonsense", [1], 8), "numpy type that ONNX has"),
        (lambda s, b: b.bind_input("x", "cpu", 0, 22, [1], 8), "would be packed"),
        (lambda s, b: b.bind_output("y", buffer_ptr=8), "needs its element_type"),
        (lambda s, b: b.bind_ortvalue_input("x", X), "expected an OrtValue"),
        (lambda s, b: s.run_with_iobinding(b), "no output is bound"),
        (lambda s, b: (b.bind_output("y"), b.get_outputs()), "call run_with_iobinding first"),
        (lambda s, b: onward.OrtValue.from_dlpack([1]), "DLPack tensor"),
        (lambda s, b: onward.OrtValue.ortvalue_from_numpy(X).update_inplace(X[0]), "of shape"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(onward.errors.Error, match=message):
        mistake(*binding_of(onward))
