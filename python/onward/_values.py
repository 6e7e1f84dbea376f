"""OrtValue: what goes into a model or comes out, together with where it lies."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onward import _core, _dtypes
from onward._arrays import numpy_dtype
from onward._devices import DLPACK_CPU, KINDS, dlpack_device, open_device
from onward.errors import InvalidArgument


def checked_shape(shape: Sequence[int]) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape))
        if min(sizes, default=0) >= 0:
            return sizes
    except TypeError:
        pass
    raise InvalidArgument(f"expected a shape of whole numbers from 0 up, got {shape!r}")


class OrtValue:
    """A tensor, a sequence, a map or an empty optional. Get one from a static method, or a run."""

    def __init__(self, contents: Any, declared_type: str = "") -> None:
        self._contents = contents
        self._declared_type = declared_type

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: NDArray[Any],
        /,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """On the CPU it shares the array's memory if that is contiguous. Otherwise it copies it."""
        device = open_device(device_type, device_id)
        if not isinstance(numpy_obj, np.ndarray):
            raise InvalidArgument(f"expected a numpy array, got a {type(numpy_obj).__name__}")
        if device is not None:
            tensor = device.zeros(_dtypes.to_number(numpy_obj.dtype), numpy_obj.shape)
            tensor.copy_from(numpy_obj)
            return OrtValue(tensor)
        dtype = _dtypes.to_numpy(numpy_obj.dtype)
        return OrtValue(np.require(numpy_obj, dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"]))

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(
        data: NDArray[Any], /, onnx_element_type: int
    ) -> OrtValue:
        """Takes the array's bits as another type of the same size, such as bfloat16."""
        array, dtype = (
            OrtValue.ortvalue_from_numpy(data).numpy(),
            _dtypes.to_numpy(onnx_element_type),
        )
        if array.itemsize != dtype.itemsize or "O" in (array.dtype.kind, dtype.kind):
            raise InvalidArgument(f"the bits of {array.dtype} cannot be taken as {dtype}")
        return OrtValue(array.view(_dtypes.whole_bytes(dtype)))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: object = None,
    ) -> OrtValue:
        """Makes a tensor of zeros. `element_type` is numpy's, or ONNX's number."""
        dtype = _dtypes.to_numpy(element_type)
        sizes = checked_shape(shape)
        if device := open_device(device_type, device_id):
            return OrtValue(device.zeros(_dtypes.to_number(dtype), sizes))
        return OrtValue(np.full(sizes, "", dtype) if dtype.kind == "O" else np.zeros(sizes, dtype))

    @staticmethod
    def from_dlpack(data: Any, /) -> OrtValue:
        """Shares the memory of a DLPack capsule, or of anything with `__dlpack__`.

        One on the CPU is copied if it is not contiguous. One on a GPU is then refused.
        """
        is_producer = hasattr(data, "__dlpack_device__")
        place = data.__dlpack_device__() if is_producer else _core.capsule_device(data)
        if place and (device := dlpack_device(*place)):
            # Onward's streams wait for CUDA's legacy default stream, which DLPack calls 1.
            order = {"stream": 1} if device.name == "cuda" else {}
            capsule = data.__dlpack__(**order) if is_producer else data
            return OrtValue(_core.from_device_capsule(capsule, device))
        try:
            array, is_bfloat16 = _core.from_dlpack(data)
        except TypeError:
            raise InvalidArgument(
                "expected an unused DLPack tensor on the CPU, CUDA or OpenCL, "
                f"got a {type(data).__name__}"
            ) from None
        bits = array.view(numpy_dtype("bfloat16")) if is_bfloat16 else array
        return OrtValue.ortvalue_from_numpy(bits)

    def __dlpack__(self, *, stream: object = None) -> Any:
        """Returns a capsule that shares this tensor's memory, on which no work is still queued."""
        if self._device():
            return _core.to_device_capsule(self._contents, self.__dlpack_device__()[0])
        array = self.numpy()
        if not array.flags.writeable:
            raise BufferError("this value was made from a read-only array; copy that first")
        if array.dtype.name == "bfloat16":
            return _core.to_dlpack(array.view(np.uint16), True)
        if array.dtype.kind not in "biufc" or array.dtype.isbuiltin == 2:
            raise BufferError(f"DLPack cannot hold {self.data_type()}; use numpy()")
        return _core.to_dlpack(array, False)

    def __dlpack_device__(self) -> tuple[int, int]:
        """Returns DLPack's numbers for the device."""
        device = self._device()
        if device is None:
            return DLPACK_CPU, 0
        if (number := KINDS[device.name].dlpack_type) is None:
            raise BufferError(f"DLPack has no device {device.name!r}; use numpy()")
        return number, device.index

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """Lets numpy take this value as the array that `numpy` returns."""
        array = self.numpy()
        if copy is False and (self._device() or (dtype is not None and dtype != array.dtype)):
            raise ValueError(f"converting this {self.data_type()} to an array needs a copy")
        return array.astype(dtype or array.dtype, copy=bool(copy))

    def _tensor(self) -> NDArray[Any] | _core.DeviceTensor:
        if not isinstance(self._contents, np.ndarray | _core.DeviceTensor):
            raise InvalidArgument(f"expected a tensor, but this is a {self.data_type()}")
        return self._contents

    def _device(self) -> _core.Device | None:
        return self._contents.device if isinstance(self._contents, _core.DeviceTensor) else None

    def numpy(self) -> NDArray[Any]:
        """Returns an array that shares this tensor's memory, or a copy if that is on a GPU."""
        tensor = self._tensor()
        return tensor if isinstance(tensor, np.ndarray) else tensor.to_host()

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        """Copies in a tensor of the same type and size, from any device."""
        target = self._tensor()
        if isinstance(target, _core.DeviceTensor):
            target.copy_from(data._tensor() if isinstance(data, OrtValue) else np.asarray(data))
            return
        source = np.asarray(data)
        if _dtypes.to_numpy(source.dtype) != target.dtype or source.size != target.size:
            raise InvalidArgument(
                f"expected {target.dtype} of shape {target.shape}, "
                f"got {source.dtype} of shape {source.shape}"
            )
        if not target.flags.writeable:
            raise InvalidArgument("this value was made from a read-only array; copy that first")
        target[...] = source.reshape(target.shape)

    def data_ptr(self) -> int:
        """Returns the address of the first element, or in OpenCL the handle of its buffer."""
        tensor = self._tensor()
        return int(tensor.ctypes.data) if isinstance(tensor, np.ndarray) else tensor.address

    def device_name(self) -> str:
        """Returns "cpu", "cuda", "dml" or "opencl"."""
        return device.name if (device := self._device()) else "cpu"

    def shape(self) -> list[int]:
        """Returns the tensor's shape."""
        return list(self._tensor().shape)

    def data_type(self) -> str:
        """Returns the type as ONNX writes it, such as "tensor(float)"."""
        return (
            _dtypes.tensor_type(self._contents.dtype) if self.is_tensor() else self._declared_type
        )

    def element_type(self) -> int:
        """Returns ONNX's number for the tensor's element type."""
        return _dtypes.to_number(self._tensor().dtype)

    def tensor_size_in_bytes(self) -> int:
        """Counts the bytes in memory, where a type narrower than a byte takes a whole one."""
        return self._tensor().nbytes

    def has_value(self) -> bool:
        """Returns False for an empty optional."""
        return self._contents is not None

    def is_tensor(self) -> bool:
        """Says whether it is a tensor, for which `numpy` works."""
        return isinstance(self._contents, np.ndarray | _core.DeviceTensor)

    def is_tensor_sequence(self) -> bool:
        """Says whether it is a list of tensors."""
        return isinstance(self._contents, list) and "seq(tensor" in self._declared_type

    def is_sparse_tensor(self) -> bool:
        """Returns False, since sparse tensors become dense as a model loads."""
        return False


def contents_of(value: Any) -> Any:
    """Unwraps an OrtValue into what `InferenceSession.run` takes. Anything else stays as it is."""
    return value._contents if isinstance(value, OrtValue) else value


def value_at(
    device: _core.Device | None, address: int, element_type: Any, shape: Sequence[int]
) -> OrtValue:
    """Makes a view of memory that the caller keeps alive."""
    dtype, sizes = _dtypes.whole_bytes(_dtypes.to_numpy(element_type)), checked_shape(shape)
    if dtype.kind == "O":
        raise InvalidArgument("strings have no address; bind an array or an OrtValue")
    if math.prod(sizes) == 0:
        return OrtValue(
            device.zeros(_dtypes.to_number(dtype), sizes) if device else np.empty(sizes, dtype)
        )
    if not isinstance(address, int | np.integer) or not 0 < address < 2**64:
        raise InvalidArgument(f"expected buffer_ptr to be an address, got {address!r}")
    if device is not None:
        return OrtValue(device.tensor_at(_dtypes.to_number(dtype), sizes, int(address)))

    class Memory:
        __array_interface__ = {  # noqa: RUF012
            "version": 3,
            "data": (int(address), False),
            "shape": sizes,
            "typestr": f"V{dtype.itemsize}",
        }

    return OrtValue(np.asarray(Memory()).view(dtype))


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    """Copies each tensor of `src` into its match in `dst`."""
    if len(src) != len(dst):
        raise InvalidArgument(f"expected a target for each of {len(src)} tensors, got {len(dst)}")
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
