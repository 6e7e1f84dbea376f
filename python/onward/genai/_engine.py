"""onnxruntime-genai's Engine and Request, which hold conversations of token ids."""

import operator
import warnings
from collections import deque
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from onward import _core
from onward.errors import Error, InvalidArgument
from onward.genai import _search
from onward.genai._detokenizer import StopMatcher
from onward.genai._engine_events import (
    EngineCapabilities,
    EngineErrorCode,
    EngineEvent,
    EngineEventBuffer,
    EngineEventFlags,
    FinishReason,
    TurnUsage,
)
from onward.genai._guidance import Guidance
from onward.genai._model import Model
from onward.genai._tensor import Tensor, token_array


class RequestOptions:
    """Settings for all the turns of a request."""

    def __init__(self) -> None:
        self._max_length = 0

    def set_max_session_tokens(self, count: int, /) -> None:
        """Limit the tokens of all turns together. With 0, the model's `max_length` does."""
        self._max_length = operator.index(count)


class TurnOptions:
    """Settings for one turn. What is not set is as the model has it."""

    def __init__(self, request: "Request", /) -> None:
        self.reset()

    def reset(self) -> None:
        """Unset all the settings."""
        self._search: dict[str, Any] = {}
        self._guidance: Guidance | None = None

    def set_do_sample(self, samples: bool, /) -> None:
        """Draw each token at random, or else take the likeliest."""
        self._search["do_sample"] = samples

    def set_temperature(self, temperature: float, /) -> None:
        """Set the search option `temperature`."""
        self._search["temperature"] = temperature

    def set_top_k(self, count: int, /) -> None:
        """Set the search option `top_k`."""
        self._search["top_k"] = count

    def set_top_p(self, share: float, /) -> None:
        """Set the search option `top_p`."""
        self._search["top_p"] = share

    def set_repetition_penalty(self, penalty: float, /) -> None:
        """Set the search option `repetition_penalty`."""
        self._search["repetition_penalty"] = penalty

    def set_no_repeat_ngram_size(self, size: int, /) -> None:
        """Set the search option `no_repeat_ngram_size`."""
        self._search["no_repeat_ngram_size"] = size

    def set_max_generated_tokens(self, count: int, /) -> None:
        """Limit the turn's new tokens, unless the count is 0."""
        self._search["max_new_tokens"] = count or -1

    def set_min_generated_tokens(self, count: int, /) -> None:
        """Allow no EOS before this many new tokens."""
        self._search["min_new_tokens"] = count

    def set_stop_strings(self, strings: Sequence[str], /) -> None:
        """End the turn with the token that completes one of these."""
        self._search["stop_strings"] = strings

    def set_seed(self, seed: int, /) -> None:
        """Make the draws of this turn, and of those after it, repeatable."""
        self._search["random_seed"] = operator.index(seed) % 2**52

    def clear_seed(self) -> None:
        """Undo `set_seed`."""
        self._search.pop("random_seed", None)

    def set_guidance(self, type: str, data: str, /) -> None:
        """Hold the turn's text to a "json_schema", a "regex" or a "lark_grammar"."""
        self._guidance = Guidance.of_type(type, data)

    def clear_guidance(self) -> None:
        """Undo `set_guidance`."""
        self._guidance = None


class _Turn:
    """A turn that is being generated."""

    def __init__(
        self,
        model: Model,
        tokens: list[int],
        new: int,
        options: "_core.SearchOptions",
        guidance: Guidance | None,
    ) -> None:
        self.settings = _search.to_dict(options)
        self.submitted = _core.Request(model._engine, tokens, model._rules(options, guidance))
        self.start, self.new = len(tokens), new

    def usage(self, length: int) -> TurnUsage:
        cached = self.submitted.statistics()[0] - (self.start - self.new)
        return TurnUsage(self.new, length - self.start, max(cached, 0))


class Request:
    """A conversation, from `Engine.create_request`. Each turn goes on from those before it."""

    def __init__(self, engine: "Engine", options: RequestOptions) -> None:
        self._engine: Engine | None = engine
        self._model = engine._model
        self._defaults: dict[str, Any] = {"num_beams": 1, "num_return_sequences": 1}
        if options._max_length:
            self._defaults["max_length"] = options._max_length
        self._tokens: list[int] = []
        self._starts: dict[int, int] = {}
        """Maps each turn to the number of tokens before it."""
        self._turn_id = 0
        self._turn: _Turn | None = None

    def _require_idle(self) -> "Engine":
        if self._engine is None:
            raise InvalidArgument("the request is closed; create another")
        if self._turn is not None:
            raise InvalidArgument("the request's turn is not over; run the engine, or cancel it")
        return self._engine

    def begin_turn(
        self, tokens: Tensor | ArrayLike, turn_options: TurnOptions | None = None
    ) -> int:
        """Add tokens to the conversation, and start generating after them. Return the turn's id."""
        engine, given = self._require_idle(), turn_options or TurnOptions(self)
        new = token_array(tokens).ravel().tolist()
        if not new:
            raise InvalidArgument("expected at least one token for the turn")
        search = _search.updated(self._model._config.search, self._defaults | given._search)
        settings = _search.to_dict(search)
        ignored = {name for name in ("temperature", "top_k", "top_p") if given._search.get(name)}
        ignored -= {name for name in ignored if given._search[name] == 1}
        if ignored and not settings["do_sample"]:
            raise InvalidArgument(f"{min(ignored)} needs sampling; call set_do_sample(True)")
        self._turn = _Turn(self._model, self._tokens + new, len(new), search, given._guidance)
        if settings["random_seed"] >= 0:
            self._defaults["random_seed"] = settings["random_seed"] + 1
        self._turn_id += 1
        self._starts[self._turn_id] = len(self._tokens)
        self._tokens += new
        engine._running[self] = None
        return self._turn_id

    def cancel_turn(self, turn_id: int, /) -> bool:
        """Stop that turn, and return whether it was running."""
        if self._turn is None or turn_id != self._turn_id:
            return False
        self._finish(FinishReason.CANCELLED)
        return True

    def rewind_to_start_of_turn(self, turn_id: int, /) -> None:
        """Drop that turn's tokens, and those of all later turns."""
        self._require_idle()
        if turn_id not in self._starts:
            raise InvalidArgument(f"expected one of the turns {[*self._starts]}, got {turn_id}")
        del self._tokens[self._starts[turn_id] :]
        self._starts = {turn: start for turn, start in self._starts.items() if turn < turn_id}

    def close(self) -> None:
        """End the conversation, and drop its events that have not been delivered."""
        self.cancel_turn(self._turn_id)
        if engine := self._engine:
            engine._events = deque(x for x in engine._events if x.request is not self)
        self._engine = None

    def _finish(self, reason: FinishReason, token: int | None = None) -> None:
        engine, turn = self._engine, self._turn
        assert engine is not None
        assert turn is not None
        turn.submitted.cancel()
        event = EngineEvent(self, self._turn_id, EngineEventFlags.TURN_FINISHED, token, reason)
        event.usage = turn.usage(len(self._tokens))
        if token is not None:
            event.flags |= EngineEventFlags.TOKEN
        if reason == FinishReason.FAILED:
            event.flags |= EngineEventFlags.FAILED
            event.error_code = EngineErrorCode.REQUEST_UNSERVICEABLE
        if reason == FinishReason.STOP_STRING:
            stops = turn.settings["stop_strings"]
            end = self._tokens[-max(len(x.encode()) + 4 for x in stops) :]
            matches = [StopMatcher(self._model._vocabulary, [x])(end) for x in stops]
            event.matched_stop_string_index = matches.index(True)
        engine._events.append(event)
        del engine._running[self]
        self._turn = None

    def _collect(self, events: deque[EngineEvent]) -> None:
        turn = self._turn
        assert turn is not None
        try:
            choices = turn.submitted.take()
        except Error as error:
            # An event has no room for the message.
            warnings.warn(f"a request failed: {error}", stacklevel=3)
            self._finish(FinishReason.FAILED)
            return
        for _, token, finish, *_ in choices:
            kept = token if token >= 0 and finish != "eos" else None
            self._tokens += [] if kept is None else [kept]
            if not finish:
                events.append(EngineEvent(self, self._turn_id, EngineEventFlags.TOKEN, kept))
            elif finish != "length":
                self._finish(FinishReason.EOS if kept is None else FinishReason.STOP_STRING, kept)
            elif len(self._tokens) - turn.start == turn.settings["max_new_tokens"]:
                self._finish(FinishReason.MAX_GENERATED_TOKENS, kept)
            else:
                self._finish(FinishReason.MAX_SESSION_TOKENS, kept)


class Engine:
    """Generates for many requests at once. It serves one thread."""

    def __init__(self, model: Model, /) -> None:
        self._model = model
        self._running: dict[Request, None] = {}
        self._events: deque[EngineEvent] = deque()

    def create_request(self, *, options: RequestOptions | None = None) -> Request:
        """Return a conversation that has no turn yet."""
        return Request(self, options or RequestOptions())

    def create_event_buffer(self, capacity: int, /) -> EngineEventBuffer:
        """Return a buffer for `run`, which takes at most this many events at a time."""
        return EngineEventBuffer(capacity)

    def has_pending_requests(self) -> bool:
        """Return whether `run` has more to generate or deliver."""
        return bool(self._running or self._events)

    def run(self, buffer: EngineEventBuffer, /) -> EngineEventBuffer:
        """Fill the buffer with events and return it. If none are waiting, run one step first."""
        if not self._events and self._running and buffer._capacity > 0:
            self._model._engine.run_for(0)
            for request in list(self._running):
                request._collect(self._events)
        count = min(buffer._capacity, len(self._events))
        buffer._events = [self._events.popleft() for _ in range(count)]
        return buffer

    def get_capabilities(self) -> EngineCapabilities:
        """Return the engine's limits."""
        engine = self._model._engine
        return EngineCapabilities(engine.most_running, engine.context_length, engine.step_tokens)

    def max_draft_tokens_per_proposal(self) -> int:
        """Return 0, since the engine takes no drafts from its caller."""
        return 0
