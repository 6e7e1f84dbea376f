"""Any ONNX model, by KServe's v2 REST protocol with Triton's extension for binary data."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from starlette.responses import Response

from onward._dtypes import from_tensor_type
from onward._options import RunOptions
from onward._serving.fields import Fields
from onward._serving.kserve_tensors import DATATYPES, read_tensor, write_tensor
from onward._serving.replies import Refusal, json_response, to_json
from onward._session import InferenceSession, NodeArg

VERSION = "1"
LENGTH_HEADER = "Inference-Header-Content-Length"
_RUNS_AT_ONCE = 2
"""One run uses all cores. A second lets the next request be read meanwhile."""
_ZIP_MAP = "seq(map("


def _datatype(port: NodeArg) -> str | None:
    """Return None for a type that the protocol cannot carry."""
    if port.type.startswith(_ZIP_MAP):
        return "FP32"
    return DATATYPES.get(from_tensor_type(port.type)) if port.type.startswith("tensor") else None


def _as_tensor(port: NodeArg, value: Any) -> NDArray[Any]:
    """A classifier's list of maps from labels to scores becomes a row of scores for each map."""
    if port.type.startswith(_ZIP_MAP):
        return np.array([[*scores.values()] for scores in value] or np.empty((0, 0)), np.float32)
    return np.asarray(value)


class TensorService:
    def __init__(self, name: str, session: InferenceSession) -> None:
        self.name, self._session = name, session
        self._outputs = {x.name: x for x in session.get_outputs() if _datatype(x)}
        self._workers = ThreadPoolExecutor(_RUNS_AT_ONCE)

    def unservable_ports(self) -> list[NodeArg]:
        """List the inputs that the protocol cannot carry, and the outputs if it can carry none."""
        inputs = self._session.get_inputs()
        outputs = [] if self._outputs else self._session.get_outputs()
        return [x for x in inputs if not x.type.startswith("tensor") or not _datatype(x)] + outputs

    def metadata(self) -> dict[str, Any]:
        def describe(port: NodeArg) -> dict[str, Any]:
            shape = [size if isinstance(size, int) else -1 for size in port.shape]
            shape = [-1, -1] if port.type.startswith(_ZIP_MAP) else shape
            return {"name": port.name, "datatype": _datatype(port), "shape": shape}

        return {
            "name": self.name,
            "versions": [VERSION],
            "platform": "onnx_onnxv1",
            "inputs": [describe(port) for port in self._session.get_inputs()],
            "outputs": [describe(port) for port in self._outputs.values()],
        }

    async def infer(self, body: bytes, json_length: str | None) -> Response:
        options = RunOptions()
        try:
            return await asyncio.get_running_loop().run_in_executor(
                self._workers, self._infer, body, json_length, options
            )
        finally:
            options.terminate = True

    def _read_outputs(self, fields: Fields) -> dict[str, bool]:
        """Return the outputs that are wanted, each with whether it is wanted as bytes."""
        parameters = fields.child("parameters")
        as_bytes = parameters.get("binary_data_output", bool, default=False)
        parameters.skip("content_type", "priority", "timeout")
        parameters.finish()
        wanted = {}
        for output in fields.children("outputs", fields.get("outputs", list, default=[])):
            if (name := output.require("name", str)) not in self._outputs:
                output.refuse("name", f"must be one of {', '.join(self._outputs)}")
            own = output.child("parameters")
            wanted[name] = own.get("binary_data", bool, default=as_bytes)
            own.finish()
        return wanted or dict.fromkeys(self._outputs, as_bytes)

    def _infer(self, body: bytes, json_length: str | None, options: RunOptions) -> Response:
        length = str(len(body)) if json_length is None else json_length
        if not (length.isascii() and length.isdecimal() and len(length) < 20) or int(length) > len(
            body
        ):
            raise Refusal(400, f"expected {LENGTH_HEADER} to be a number up to {len(body)}")
        fields, rest = Fields.parse(body[: int(length)]), memoryview(body)[int(length) :]
        feed = {}
        for tensor in fields.children("inputs", fields.require("inputs", list)):
            if (name := tensor.require("name", str)) in feed:
                tensor.refuse("name", "is given twice")
            feed[name], rest = read_tensor(tensor, rest)
        if len(rest) > 0:
            raise Refusal(400, f"{len(rest)} bytes at the end of the body belong to no input")
        wanted, reply = (
            self._read_outputs(fields),
            {"model_name": self.name, "model_version": VERSION},
        )
        if (own_id := fields.get("id", str)) is not None:
            reply["id"] = own_id
        fields.skip("model_name", "model_version")
        fields.finish()

        results = self._session.run(list(wanted), feed, options)
        written = [
            write_tensor(name, _as_tensor(self._outputs[name], value), as_bytes=as_bytes)
            for (name, as_bytes), value in zip(wanted.items(), results, strict=True)
        ]
        whole = reply | {"outputs": [about for about, _ in written]}
        if not any(wanted.values()):
            return json_response(whole)
        head = to_json(whole)
        parts = b"".join([head, *(raw for _, raw in written)])
        return Response(parts, 200, {LENGTH_HEADER: str(len(head))}, "application/octet-stream")
