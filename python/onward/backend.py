"""ONNX's backend interface, for `onnx.backend.test` and the like. It needs the `onnx` package."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx.backend import base

import onnx
from onward._providers import CUDA, listing_of
from onward._session import InferenceSession
from onward.errors import Error, InvalidArgument

__all__ = ["is_compatible", "prepare", "run", "run_model", "run_node", "supports_device"]

_Model = onnx.ModelProto | InferenceSession | str | bytes | os.PathLike[str]


class _PreparedModel(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self._session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a dict, a list in the order of the model's inputs, or one array."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [port.name for port in self._session.get_inputs()]
            if len(values) > len(names):
                raise InvalidArgument(f"expected {len(names)} inputs, got {len(values)}")
            inputs = dict(zip(names, values, strict=False))
        outputs = base.namedtupledict("Outputs", [p.name for p in self._session.get_outputs()])
        return outputs(*self._session.run(None, inputs))


def supports_device(device: str) -> bool:
    """Whether `device`, such as "CPU" or "CUDA:0", can be used."""
    kind, _, number = device.partition(":")
    if kind != "CUDA":
        return kind == "CPU"
    return (number or "0") in map(str, range(len(listing_of(CUDA).devices)))


def prepare(model: _Model, device: str = "CPU", **kwargs: Any) -> base.BackendRep:
    """Loads a model, for running it many times. `sess_options` is passed on to the session."""
    if not supports_device(device):
        raise InvalidArgument(
            f"expected the device 'CPU', or a 'CUDA' one that works, got '{device}'"
        )
    if isinstance(model, InferenceSession):
        return _PreparedModel(model)
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    kind, _, number = device.partition(":")
    providers = [(CUDA, {"device_id": number or 0})] if kind == "CUDA" else None
    return _PreparedModel(InferenceSession(source, kwargs.get("sess_options"), providers))


def is_compatible(model: _Model, device: str = "CPU", **kwargs: Any) -> bool:
    """Whether `prepare` would succeed."""
    try:
        prepare(model, device, **kwargs)
    except Error:
        return False
    return True


def run_model(model: _Model, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
    """Loads a model and runs it once."""
    return prepare(model, device, **kwargs).run(inputs)


run = run_model


def run_node(
    node: onnx.NodeProto,
    inputs: Sequence[Any],
    device: str = "CPU",
    outputs_info: object = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Runs one node on arrays, in the opset that `opset_version` names, or else the newest."""
    names = [name for name in node.input if name]
    if len(names) != len(inputs):
        raise InvalidArgument(f"expected {len(names)} inputs, got {len(inputs)}")
    feed = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True)}
    helper = onnx.helper
    graph = helper.make_graph(
        [node],
        "node",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    opset = helper.make_opsetid(
        node.domain, kwargs.get("opset_version", onnx.defs.onnx_opset_version())
    )
    return run_model(helper.make_model(graph, opset_imports=[opset]), feed, device, **kwargs)
