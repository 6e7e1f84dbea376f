"""OrtValue, IOBinding and DLPack, with a device's memory."""

import gc

import ml_dtypes
import numpy as np
import pytest
from on_device import DEVICE, copies, load_on_device, only_on_cuda
from onward import OrtValue, errors

from support.helpers import assert_close, floats, load, parse

MODEL = parse("(float[n] x) => (float[n] y, float[n] z) { y = Neg(x) z = Identity(x) }")


def on_device(array):
    return OrtValue.ortvalue_from_numpy(array, DEVICE)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_a_value_goes_there_and_back_and_through_dlpack(dtype, shape, rng):
    array = rng.integers(0, 9, shape[::-1]).astype(dtype).T
    value = on_device(np.asarray(array))
    assert (value.device_name(), value.shape(), value.is_tensor()) == (DEVICE, list(shape), True)
    assert value.__dlpack_device__() == ({"cuda": 2, "opencl": 4}[DEVICE], 0)
    views = [OrtValue.from_dlpack(value), OrtValue.from_dlpack(value.__dlpack__())]
    assert all(view.data_ptr() == value.data_ptr() or not array.size for view in views)
    del value
    gc.collect()
    for view in views:
        np.testing.assert_array_equal(view.numpy(), array, strict=True)
    views[0].update_inplace(OrtValue.ortvalue_from_shape_and_type(shape, dtype, DEVICE))
    assert not views[1].numpy().any()


def test_bound_values_never_pass_through_the_host(rng):
    session, x = load_on_device(MODEL), floats(rng, 300)
    value = on_device(x)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_output("y", DEVICE)
    binding.bind_output("z", DEVICE)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    y, z = binding.get_outputs()
    assert {y.device_name(), z.device_name()} == {DEVICE}
    assert z.data_ptr() != value.data_ptr()
    assert_close(binding.copy_outputs_to_cpu(), [-x, x], 0)
    # One session's output feeds the next, even the CPU's, and a plain run takes it too.
    assert len(copies(session, {"x": y})) == 2
    assert_close(load(MODEL).run(["y"], {"x": y}), [x], 0)


def test_raw_addresses_are_read_and_written_in_each_run(rng):
    session, source, target = (
        load_on_device(MODEL),
        on_device(floats(rng, 9)),
        on_device(floats(rng, 9)),
    )
    binding = session.io_binding()
    binding.bind_input("x", DEVICE, 0, np.float32, [9], source.data_ptr())
    binding.bind_output("y", DEVICE, 0, np.float32, [9], target.data_ptr())
    binding.bind_output("z")
    for _ in range(2):
        source.update_inplace(x := floats(rng, 9))
        session.run_with_iobinding(binding)
        assert_close([target.numpy(), binding.get_outputs()[1].numpy()], [-x, x], 0)
    assert binding.get_outputs()[1].device_name() == "cpu"


def test_an_output_is_written_straight_unless_it_overlaps_an_input(rng):
    """The Gather fails for a bad index, which shows whether `y` had been written by then."""
    graph = "(float[n] x, int64 i) => (float[n] y, float z) { y = Neg(x) z = Gather(y, i) }"
    session, x = load_on_device(parse(graph)), floats(rng, 9)
    source = on_device(x)
    for target, after_failure in ((on_device(0 * x), -x), (source, x)):
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", source)
        binding.bind_ortvalue_output("y", target)
        binding.bind_cpu_input("i", np.array(99))
        with pytest.raises(errors.InvalidArgument, match="99"):
            session.run_with_iobinding(binding)
        assert_close([target.numpy()], [after_failure], 0)
        binding.bind_cpu_input("i", np.array(0))
        session.run_with_iobinding(binding)
        assert_close([target.numpy()], [-x], 0)


def test_an_output_may_be_bound_to_another_device_than_makes_it(rng):
    x = floats(rng, 9)
    on_host = OrtValue.ortvalue_from_numpy(0 * x)
    for session, target in ((load_on_device(MODEL), on_host), (load(MODEL), on_device(0 * x))):
        binding = session.io_binding()
        binding.bind_cpu_input("x", x)
        binding.bind_ortvalue_output("y", target)
        session.run_with_iobinding(binding)
        assert_close([target.numpy()], [-x], 0)


@only_on_cuda
def test_pytorchs_tensors_are_shared_and_its_queued_work_is_waited_for():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch needs a real GPU")
    binding = (session := load_on_device(MODEL)).io_binding()
    x = torch.zeros(1 << 26, device="cuda")
    binding.bind_ortvalue_input("x", OrtValue.from_dlpack(x))
    binding.bind_output("y", DEVICE)
    for rounds in range(1, 5):
        for _ in range(50):
            x += 1
        session.run_with_iobinding(binding)
        assert torch.from_dlpack(binding.get_outputs()[0]).unique().tolist() == [-50 * rounds]


def test_what_is_refused(rng):
    value, binding = on_device(floats(rng, 64)), load_on_device(MODEL).io_binding()
    with pytest.raises(errors.InvalidArgument, match="4000 bytes"):
        binding.bind_input("x", DEVICE, 0, np.float32, [1000], value.data_ptr())
    with pytest.raises(
        errors.InvalidArgument, match=r"expected float32 of shape \[64\], got float64"
    ):
        value.update_inplace(np.zeros(64))
    with pytest.raises(errors.InvalidArgument, match="strings cannot be on"):
        on_device(np.array(["a"]))
    with pytest.raises(errors.InvalidArgument, match="expected a device_id from 0"):
        OrtValue.ortvalue_from_numpy(np.zeros(1), DEVICE, 9)
    capsule = value.__dlpack__()
    OrtValue.from_dlpack(capsule)
    with pytest.raises(errors.InvalidArgument, match="unused DLPack tensor"):
        OrtValue.from_dlpack(capsule)
