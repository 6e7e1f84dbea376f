"""IOBinding: naming a run's inputs and outputs ahead of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from onward import _core
from onward._devices import open_device
from onward._values import OrtValue, contents_of, value_at
from onward.errors import InvalidArgument

if TYPE_CHECKING:
    from onward._options import RunOptions
    from onward._session import InferenceSession


def _checked(name: str, names: list[str], kind: str) -> str:
    if name not in names:
        raise InvalidArgument(f"the model has no {kind} {name!r}; expected one of {names}")
    return name


def _require_value(value: OrtValue) -> OrtValue:
    if not isinstance(value, OrtValue):
        raise InvalidArgument(f"expected an OrtValue, got a {type(value).__name__}")
    return value


class IOBinding:
    """For `InferenceSession.run_with_iobinding`. Bound memory is read and written in each run.

    One thread at a time may use it.
    """

    def __init__(self, session: InferenceSession) -> None:
        ports = (*session.get_inputs(), *session.get_overridable_initializers())
        self._input_names = [port.name for port in ports]
        self._output_names = [port.name for port in session.get_outputs()]
        self._inputs: dict[str, Any] = {}
        self._targets: dict[str, OrtValue | None] = {}
        self._devices: dict[str, _core.Device | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Binds anything that `InferenceSession.run` takes."""
        self._inputs[_checked(name, self._input_names, "input")] = contents_of(arr_on_cpu)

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
            self._bind_output(name, None, device)
        elif element_type is None or shape is None:
            raise InvalidArgument("an output at an address needs its element_type and shape")
        else:
            self._bind_output(name, value_at(device, buffer_ptr, element_type, shape), device)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Has each run write an output into a tensor of its type and shape."""
        device = _require_value(ortvalue)._device()
        if device is None and not ortvalue.numpy().flags.writeable:
            raise InvalidArgument(f"the value for {name!r} was made from a read-only array")
        self._bind_output(name, ortvalue, device)

    def _bind_output(self, name: str, target: OrtValue | None, device: _core.Device | None) -> None:
        self._targets[_checked(name, self._output_names, "output")] = target
        self._devices[name] = device
        self._results.pop(name, None)

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        values = {name: target or self._results.get(name) for name, target in self._targets.items()}
        if missing := [name for name, value in values.items() if value is None]:
            raise InvalidArgument(f"no run has made {missing} yet; call run_with_iobinding first")
        return [value for value in values.values() if value is not None]

    def copy_outputs_to_cpu(self) -> list[Any]:
        """Copies of `get_outputs`, as `InferenceSession.run` would give them."""
        return [
            np.array(value.numpy()) if value.is_tensor() else contents_of(value)
            for value in self.get_outputs()
        ]

    def clear_binding_inputs(self) -> None:
        """Forgets the inputs."""
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Forgets the outputs."""
        self._targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Waits for all work on the CUDA devices that hold inputs.

        A run itself waits only for CUDA's default stream, and for `user_compute_stream`.
        """
        tensors = [x for x in self._inputs.values() if isinstance(x, _core.DeviceTensor)]
        for device in {tensor.device for tensor in tensors}:
            device.wait_for_others()

    def synchronize_outputs(self) -> None:
        """Does nothing, since a run returns only when its outputs are there."""

    def _run(self, session: InferenceSession, options: RunOptions | None) -> None:
        if not self._targets:
            raise InvalidArgument("no output is bound; call bind_output first")
        devices = [self._devices[name] for name in self._targets]
        values = session._run_to_devices(list(self._targets), self._inputs, options, devices)
        results = dict(zip(self._targets, values, strict=True))
        copies = [(name, target) for name, target in self._targets.items() if target is not None]
        for name, target in copies:  # Nothing is written unless everything fits.
            bound, made = (f"{v.data_type()} of shape {v.shape()}" for v in (target, results[name]))
            if bound != made:
                raise InvalidArgument(f"the output {name!r} is a {made}, but is bound to a {bound}")
        for name, target in copies:
            target.update_inplace(results.pop(name))
        self._results = results
