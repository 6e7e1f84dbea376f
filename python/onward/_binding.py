"""IOBinding: naming a run's inputs and outputs ahead of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from onward import _core
from onward._devices import open_device
from onward._values import OrtValue, contents_of, value_at
from onward.errors import InvalidArgument


class _Session(Protocol):
    """This is all that a binding needs of an `InferenceSession`."""

    _session: _core.Session


def _require_value(value: OrtValue) -> OrtValue:
    if not isinstance(value, OrtValue):
        raise InvalidArgument(f"expected an OrtValue, got a {type(value).__name__}")
    return value


class IOBinding:
    """Holds the inputs and outputs for `InferenceSession.run_with_iobinding`.

    Bound memory is read and written in each run. One thread at a time may use a binding.
    """

    def __init__(self, session: _Session) -> None:
        self._binding = _core.IoBinding(session._session)

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Binds anything that `InferenceSession.run` takes."""
        self._binding.bind_input(name, contents_of(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds contiguous memory at an address, which the caller keeps alive."""
        device = open_device(device_type, device_id)
        self.bind_cpu_input(name, value_at(device, buffer_ptr, element_type, shape))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Binds the value itself, so a later `update_inplace` reaches the next run."""
        self.bind_cpu_input(name, _require_value(ortvalue))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Asks for an output: at `buffer_ptr`, or without that in new memory for each run."""
        device = open_device(device_type, device_id)
        if buffer_ptr is None:
            self._binding.bind_device(name, device)
        elif element_type is None or shape is None:
            raise InvalidArgument("an output at an address needs its element_type and shape")
        else:
            self.bind_ortvalue_output(name, value_at(device, buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Has each run write an output into a tensor of its type and shape."""
        self._binding.bind_target(name, _require_value(ortvalue)._tensor())

    def get_outputs(self) -> list[OrtValue]:
        """Returns the outputs, in the order in which they were bound."""
        return [OrtValue(*output) for output in self._binding.outputs()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        """Returns copies of `get_outputs`, as `InferenceSession.run` would give them."""
        return [
            np.array(value.numpy()) if value.is_tensor() else contents_of(value)
            for value in self.get_outputs()
        ]

    def clear_binding_inputs(self) -> None:
        """Forgets the inputs."""
        self._binding.clear_inputs()

    def clear_binding_outputs(self) -> None:
        """Forgets the outputs."""
        self._binding.clear_outputs()

    def synchronize_inputs(self) -> None:
        """Waits for all work on the CUDA devices that hold inputs.

        A run itself waits only for CUDA's default stream, and for `user_compute_stream`.
        """
        self._binding.synchronize_inputs()

    def synchronize_outputs(self) -> None:
        """Does nothing, since a run returns only when its outputs are there."""
