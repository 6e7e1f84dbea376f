"""Generating text. `load` is the simple way in, and the other names follow onnxruntime-genai."""

from onward.genai._adapters import Adapters
from onward.genai._config import Config
from onward.genai._convert import convert
from onward.genai._devices import (
    disable_telemetry_events,
    is_cuda_available,
    is_dml_available,
    is_openvino_available,
    is_qnn_available,
    is_webgpu_available,
    set_log_options,
)
from onward.genai._engine import Engine, Request, RequestOptions, TurnOptions
from onward.genai._engine_events import (
    EngineCapabilities,
    EngineErrorCode,
    EngineEvent,
    EngineEventBuffer,
    EngineEventFlags,
    FinishReason,
    TurnUsage,
)
from onward.genai._generator import Generator, GeneratorParams
from onward.genai._model import Model
from onward.genai._reply import TokenLogprob
from onward.genai._tensor import Tensor
from onward.genai._text_model import TextModel, load
from onward.genai._text_stream import TextStream
from onward.genai._tokenizer import Tokenizer, TokenizerStream
from onward.genai._transcript import Segment, Transcript

__all__ = [
    "Adapters",
    "Config",
    "Engine",
    "EngineCapabilities",
    "EngineErrorCode",
    "EngineEvent",
    "EngineEventBuffer",
    "EngineEventFlags",
    "FinishReason",
    "Generator",
    "GeneratorParams",
    "Model",
    "Request",
    "RequestOptions",
    "Segment",
    "Tensor",
    "TextModel",
    "TextStream",
    "TokenLogprob",
    "Tokenizer",
    "TokenizerStream",
    "Transcript",
    "TurnOptions",
    "TurnUsage",
    "convert",
    "disable_telemetry_events",
    "is_cuda_available",
    "is_dml_available",
    "is_openvino_available",
    "is_qnn_available",
    "is_webgpu_available",
    "load",
    "set_log_options",
]

for _name in __all__:
    globals()[_name].__module__ = __name__
