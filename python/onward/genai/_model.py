"""A model that works on token ids."""

from collections.abc import Sequence
from functools import cached_property

from onward import _core
from onward._config import ProviderSpec, session_config
from onward._options import SessionOptions
from onward.genai import _search
from onward.genai._config import Config, PathLike
from onward.genai._detokenizer import StopMatcher
from onward.genai._guidance import Grammars, Guidance
from onward.genai._progress import reading_weights
from onward.genai._vocabulary import Vocabulary


class Model:
    """Any number of generators, in any threads, may share one. They then share its cache too.

    Args:
        config: A `Config`, or the path that makes one.
        options: Threads, precision, and your own operators.
        providers: The providers to use instead of the config's, in the form that a session takes.
    """

    def __init__(
        self,
        config: Config | PathLike,
        *,
        options: SessionOptions | None = None,
        providers: Sequence[ProviderSpec] | None = None,
    ) -> None:
        config = config if isinstance(config, Config) else Config(config)
        options = options or SessionOptions()
        wanted = providers or options._providers or [*config._providers.items()]
        self._config = config._parsed
        self._session_config = session_config(options, wanted)
        if config._contents:
            self._session_config.set_data_folder(self._config.folder)
        self._open(config._with_adapters({}))

    def _open(self, config: Config) -> None:
        """Load the model. Generators that exist already keep the engine that they have."""
        with reading_weights(config._parsed, "Loading") as count:
            self._engine = _core.Engine.open(
                config._parsed, self._session_config, config._contents, count
            )
        self._source = config

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        """Load the tokenizer, which only stop strings and guidance need."""
        return Vocabulary(self._config.folder)

    @cached_property
    def _grammars(self) -> Grammars:
        return Grammars(self._vocabulary, self._config.eos)

    def _rules(
        self, options: "_core.SearchOptions", guidance: Guidance | None = None
    ) -> "_core.SearchRules":
        """Check the options, and return the rules for one request or generator."""
        stops = _search.to_dict(options)["stop_strings"]
        matcher = StopMatcher(self._vocabulary, stops) if stops else None
        guide = self._grammars.guide(guidance) if guidance else None
        return self._engine.rules(options, matcher, guide)

    @property
    def type(self) -> str:
        """The architecture, such as "llama"."""
        return self._config.type

    @property
    def device_type(self) -> str:
        """The device of the first provider, such as "CPU"."""
        return self._engine.providers()[0].removesuffix("ExecutionProvider").upper()
