"""Language models as a trainer takes them: by folder or by name, and back to a folder."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onward import _core
from onward.training._sources import is_model_name

if TYPE_CHECKING:
    from onward.training._parallel import Parallel


def language_model(model: Any, quantize: str | None) -> "_core.GenerationConfig | None":
    """Read the config of a model that is given as a folder, or as a name on the Hub."""
    if not isinstance(model, str | os.PathLike) or is_model_name(os.fspath(model)):
        return None
    from onward.genai import Config, _hub

    is_remote = isinstance(model, str) and _hub.with_scheme(model).startswith("hf://")
    return (
        Config._original(model, quantize=quantize)._parsed
        if is_remote or os.path.isdir(model)
        else None
    )


def source_of(config: "_core.GenerationConfig") -> Path:
    return config.folder if config.has_safetensors else config.folder / config.decoder_file


def export_folder(
    config: "_core.GenerationConfig",
    output: str | os.PathLike[str],
    export: Callable[[Path], None],
    parallel: "Parallel | None",
) -> None:
    """Write a folder that `genai.load` runs. `export` writes its decoder, on the first rank."""
    from onward.genai._convert import decoder_path, model_folder, write_configs

    if parallel is not None and parallel.rank != 0:
        export(Path(output))
        return
    with model_folder(output) as draft:
        write_configs(config, draft)
        export(decoder_path(draft))
