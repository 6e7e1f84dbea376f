"""What an Engine reports, under onnxruntime-genai's names."""

import enum
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from onward.errors import InvalidArgument


class EngineEventFlags(enum.IntFlag):
    """What an event holds. The last token of a turn may come with its end."""

    NONE = 0
    TOKEN = 1
    TURN_FINISHED = 2
    CAPACITY_BLOCKED = 4
    FAILED = 8
    RETRYABLE = 16


class FinishReason(enum.IntEnum):
    """Why a turn has ended."""

    NONE = 0
    EOS = 1
    STOP_STRING = 2
    MAX_GENERATED_TOKENS = 3
    MAX_SESSION_TOKENS = 4
    CANCELLED = 5
    FAILED = 6


class EngineErrorCode(enum.IntEnum):
    """Why a turn has failed. Onward gives only REQUEST_UNSERVICEABLE."""

    NONE = 0
    CAPACITY_DEFERRED = 1
    EXECUTION_CAPACITY_EXCEEDED = 2
    RETRYABLE_EXECUTION = 3
    REQUEST_UNSERVICEABLE = 4
    ENGINE_CONTRACT_FAILURE = 5
    ENGINE_EXECUTION_FAILURE = 6


@dataclass(frozen=True)
class TurnUsage:
    """The tokens of a turn that has ended. Earlier turns are not counted."""

    prompt_tokens: int = 0
    generated_tokens: int = 0
    cached_prompt_tokens: int = 0


@dataclass(frozen=True)
class EngineCapabilities:
    """The most requests that run at once, tokens in a request, and prompt tokens in a step."""

    configured_max_batch_size: int
    max_request_length: int
    max_scheduled_tokens: int


@dataclass
class EngineEvent:
    """A request's new token, the end of its turn, or both."""

    request: Any
    turn_id: int
    flags: EngineEventFlags
    token: int | None
    finish_reason: FinishReason = FinishReason.NONE
    error_code: EngineErrorCode = EngineErrorCode.NONE
    matched_stop_string_index: int | None = None
    usage: TurnUsage = field(default_factory=TurnUsage)


class EngineEventBuffer(Sequence[EngineEvent]):
    """The events that the latest `Engine.run` delivered."""

    def __init__(self, capacity: int) -> None:
        if operator.index(capacity) < 0:
            raise InvalidArgument(f"expected a capacity of 0 or more, got {capacity}")
        self._capacity = capacity
        self._events: list[EngineEvent] = []

    def __len__(self) -> int:
        return len(self._events)

    def __getitem__(self, index: Any) -> Any:
        return self._events[index]
