"""The models that a server has, by name and by what they can do."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from onward import genai
from onward._data.texts import TEXT_INPUTS
from onward._model_folder import ModelFolder
from onward._pooling import Pooling
from onward._serving import encoders
from onward._serving.encoders import Encoder
from onward._serving.kserve import TensorService
from onward._serving.language import LanguageService
from onward._serving.metrics import Metrics
from onward._serving.replies import Refusal
from onward._serving.transcriptions import SpeechService
from onward._session import InferenceSession
from onward.errors import InvalidArgument
from onward.errors import NotImplemented as Unsupported
from onward.genai._hub import SAFETENSORS

Service = TypeVar("Service")


def _named(argument: str) -> tuple[str, str]:
    """Split "NAME=PATH". The name is empty if there is none."""
    name, equals, given = argument.partition("=")
    return (name, given) if equals and not os.path.exists(argument) else ("", argument)


def adapters_by_name(arguments: list[str]) -> dict[str, str]:
    adapters: dict[str, str] = {}
    for name, given in map(_named, arguments):
        name = name or Path(os.path.abspath(given)).name
        if name in adapters:
            raise InvalidArgument(f"two adapters are called '{name}'; write NAME={given}")
        adapters[name] = given
    return adapters


@dataclass(frozen=True)
class Loader:
    """Loads models with the user's settings."""

    open_text_model: Callable[..., genai.TextModel]
    open_session: Callable[[str], InferenceSession]
    variant: str
    quantizes: bool
    pooling: str | None
    search: dict[str, Any]
    adapters: dict[str, str]


@dataclass
class Catalog:
    metrics: Metrics = field(default_factory=Metrics)
    language: dict[str, LanguageService] = field(default_factory=dict)
    speech: dict[str, SpeechService] = field(default_factory=dict)
    embedders: dict[str, Encoder] = field(default_factory=dict)
    rerankers: dict[str, Encoder] = field(default_factory=dict)
    tensors: dict[str, TensorService] = field(default_factory=dict)
    summaries: dict[str, str] = field(default_factory=dict)
    """Says, for each model, how it is served."""
    _aliases: dict[str, str] = field(default_factory=dict)

    def add(self, argument: str, loader: Loader) -> None:
        name, given = _named(argument)
        adapters = {} if self.language else loader.adapters
        source = ModelFolder.find(
            given,
            SAFETENSORS if loader.quantizes else loader.variant,
            prefers_original=bool(adapters),
        )
        name = name or source.name
        source = replace(source, name=name)
        if name in self.summaries:
            raise InvalidArgument(f"two models are called '{name}'; write NAME={source.given}")
        self._aliases[source.given] = name
        session = None
        if not source.generates():
            session = loader.open_session(str(source.model_file(loader.variant)))
        if session is None or self._is_decoder(source, session):
            if source.config.get("model_type") == "whisper":
                adapters = {}
            model = loader.open_text_model(str(source.file or source.folder), adapters=adapters)
            if model._model._config.transcribes:
                self.speech[name], self.summaries[name] = SpeechService(model), "transcriptions"
            else:
                self._add_language(
                    LanguageService(name, model, loader.search, self.metrics), adapters
                )
            return
        self.tensors[name] = TensorService(name, session)
        for port in self.tensors[name].unservable_ports():
            raise Unsupported(
                f"cannot serve '{source.given}', since KServe's protocol has no type for "
                f"'{port.name}', which is a {port.type}; export the model with plain tensors"
            )
        self.summaries[name] = self._add_encoder(source, session, loader) + "KServe's protocol"

    def _add_language(self, service: LanguageService, adapters: dict[str, str]) -> None:
        summary = "chat and completions" if service.can_chat else "completions"
        self.language[service.name], self.summaries[service.name] = service, summary
        for name, given in adapters.items():
            if name in self.summaries:
                raise InvalidArgument(f"two models are called '{name}'; write NAME={given}")
            self.language[name] = service.with_adapter(name)
            self.summaries[name] = f"{summary}, as an adapter of {service.name}"

    @staticmethod
    def _is_decoder(source: ModelFolder, session: InferenceSession) -> bool:
        """Return whether it is a language model, though its config does not say so."""
        has_past = any(x.name.startswith("past") for x in session.get_inputs())
        scores_tokens = any(x.name == "logits" and len(x.shape) == 3 for x in session.get_outputs())
        return source.has_tokenizer and (has_past or (scores_tokens and not source.architecture))

    def _add_encoder(self, source: ModelFolder, session: InferenceSession, loader: Loader) -> str:
        inputs = {port.name for port in session.get_inputs()}
        if not source.has_tokenizer or "input_ids" not in inputs or inputs - TEXT_INPUTS:
            return ""
        outputs = {port.name: port.shape for port in session.get_outputs()}
        if "logits" in outputs:
            width = (outputs["logits"] or [None])[-1]
            labels = width if isinstance(width, int) else len(source.config.get("id2label") or "01")
            if labels != 1 or len(outputs["logits"]) > 2:
                return ""
            folder = source.folder
            self.rerankers[source.name] = Encoder(
                session, "logits", encoders.relevance, folder, folder
            )
            return "reranking, and "
        about = source.pooling_folder()
        is_pooled = "sentence_embedding" in outputs and not loader.pooling
        output = "sentence_embedding" if is_pooled else next(iter(outputs))
        is_pooled = is_pooled or len(outputs[output]) == 2
        given = Pooling.of(about, has_own_pooling=is_pooled or bool(loader.pooling))
        pooling = given or Pooling()
        if loader.pooling:
            pooling = Pooling((loader.pooling,), pooling.normalizes)
        self.embedders[source.name] = Encoder(session, output, pooling, source.folder, about)
        how = "its own pooling" if is_pooled else f"{pooling} pooling"
        if not (given or is_pooled or loader.pooling):
            how += ", since its files name none; see --pooling"
        return f"embeddings ({how}), and "

    def find(self, services: dict[str, Service], name: Any, purpose: str) -> tuple[str, Service]:
        """Return the service of that name. Without a name, there must be only one."""
        if name is None and len(services) == 1:
            name = next(iter(services))
        name = name if name in self.summaries else self._aliases.get(name, name)
        if name in services:
            return name, services[name]
        known = f"for {purpose} it has {', '.join(services) or 'none'}"
        if name is None:
            raise Refusal(400, f"the server needs a 'model'; {known}", param="model")
        if name in self.summaries:
            raise Refusal(400, f"the server cannot use '{name}' that way; {known}", param="model")
        message = f"the server has no model '{name:.200}'; {known}"
        raise Refusal(404, message, param="model", code="model_not_found")
