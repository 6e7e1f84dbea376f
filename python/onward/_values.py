"""OrtValue: what goes into a model or comes out, together with where it lies."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onward import _core, _dtypes, errors
from onward._arrays import numpy_dtype
from onward.errors import InvalidArgument

_DLPACK_CPU = 1


def require_cpu(device_type: str) -> None:
    if not isinstance(device_type, str) or device_type.lower() != "cpu":
        raise errors.NotImplemented(f"there is no device {device_type!r}; use 'cpu'")


def checked_shape(shape: Sequence[int]) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape))
        if min(sizes, default=0) >= 0:
            return sizes
    except TypeError:
        pass
    raise InvalidArgument(f"expected a shape of whole numbers from 0 up, got {shape!r}")


@dataclass(frozen=True)
class OrtDevice:
    """A device. Get one from `make`."""

    _id: int

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        """The only name is "cpu"."""
        require_cpu(ort_device_name)
        return OrtDevice(device_id)

    def device_id(self) -> int:
        """Its number among the devices of its type."""
        return self._id

    def device_type(self) -> int:
        """0, for the CPU."""
        return 0

    def device_vendor_id(self) -> int:
        """0, for none."""
        return 0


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
        """Shares the array's memory if that is contiguous, and otherwise copies it."""
        require_cpu(device_type)
        if not isinstance(numpy_obj, np.ndarray):
            raise InvalidArgument(f"expected a numpy array, got a {type(numpy_obj).__name__}")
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
        """A tensor of zeros. `element_type` is numpy's, or ONNX's number."""
        require_cpu(device_type)
        dtype = _dtypes.to_numpy(element_type)
        sizes = checked_shape(shape)
        return OrtValue(np.full(sizes, "", dtype) if dtype.kind == "O" else np.zeros(sizes, dtype))

    @staticmethod
    def from_dlpack(data: Any, /) -> OrtValue:
        """As `ortvalue_from_numpy`, for a DLPack capsule or anything with `__dlpack__`."""
        try:
            array, is_bfloat16 = _core.from_dlpack(data)
        except TypeError:
            raise InvalidArgument(
                f"expected an unused DLPack tensor on the CPU, got a {type(data).__name__}"
            ) from None
        bits = array.view(numpy_dtype("bfloat16")) if is_bfloat16 else array
        return OrtValue.ortvalue_from_numpy(bits)

    def __dlpack__(self, *, stream: object = None) -> Any:
        """A capsule that shares this tensor's memory."""
        array = self.numpy()
        if not array.flags.writeable:
            raise BufferError("this value was made from a read-only array; copy that first")
        if array.dtype.name == "bfloat16":
            return _core.to_dlpack(array.view(np.uint16), True)
        if array.dtype.kind not in "biufc" or array.dtype.isbuiltin == 2:
            raise BufferError(f"DLPack cannot hold {self.data_type()}; use numpy()")
        return _core.to_dlpack(array, False)

    def __dlpack_device__(self) -> tuple[int, int]:
        """DLPack's numbers for the device."""
        return (_DLPACK_CPU, 0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """As `numpy`."""
        if copy is False and dtype is not None and dtype != self.numpy().dtype:
            raise ValueError(f"converting {self.data_type()} to {dtype} needs a copy")
        return self.numpy().astype(dtype or self.numpy().dtype, copy=bool(copy))

    def numpy(self) -> NDArray[Any]:
        """An array that shares this tensor's memory."""
        if not isinstance(self._contents, np.ndarray):
            raise InvalidArgument(f"expected a tensor, but this is a {self.data_type()}")
        return self._contents

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        """Copies in a tensor of the same type and size."""
        target, source = self.numpy(), np.asarray(data)
        if _dtypes.to_numpy(source.dtype) != target.dtype or source.size != target.size:
            raise InvalidArgument(
                f"expected {target.dtype} of shape {target.shape}, "
                f"got {source.dtype} of shape {source.shape}"
            )
        if not target.flags.writeable:
            raise InvalidArgument("this value was made from a read-only array; copy that first")
        target[...] = source.reshape(target.shape)

    def data_ptr(self) -> int:
        """The address of the first element."""
        return int(self.numpy().ctypes.data)

    def device_name(self) -> str:
        """Always "cpu"."""
        return "cpu"

    def shape(self) -> list[int]:
        """The tensor's."""
        return list(self.numpy().shape)

    def data_type(self) -> str:
        """Such as "tensor(float)"."""
        return (
            _dtypes.tensor_type(self._contents.dtype) if self.is_tensor() else self._declared_type
        )

    def element_type(self) -> int:
        """ONNX's number for it."""
        return _dtypes.to_number(self.numpy().dtype)

    def tensor_size_in_bytes(self) -> int:
        """In memory, where a type narrower than a byte takes a whole one."""
        return self.numpy().nbytes

    def has_value(self) -> bool:
        """False for an empty optional."""
        return self._contents is not None

    def is_tensor(self) -> bool:
        """Whether `numpy` works."""
        return isinstance(self._contents, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        """Whether it is a list of tensors."""
        return isinstance(self._contents, list) and "seq(tensor" in self._declared_type

    def is_sparse_tensor(self) -> bool:
        """Always False: sparse tensors become dense as a model loads."""
        return False


def contents_of(value: Any) -> Any:
    """What `InferenceSession.run` takes and gives for an OrtValue. Anything else stays."""
    return value._contents if isinstance(value, OrtValue) else value


def value_at(address: int, element_type: Any, shape: Sequence[int]) -> OrtValue:
    """A view of memory that the caller keeps alive."""
    dtype, sizes = _dtypes.whole_bytes(_dtypes.to_numpy(element_type)), checked_shape(shape)
    if dtype.kind == "O":
        raise InvalidArgument("strings have no address; bind an array or an OrtValue")
    if math.prod(sizes) == 0:
        return OrtValue(np.empty(sizes, dtype))
    if not isinstance(address, int | np.integer) or address <= 0:
        raise InvalidArgument(f"expected buffer_ptr to be an address, got {address!r}")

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
