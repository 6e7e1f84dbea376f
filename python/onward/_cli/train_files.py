"""The files of `onward train`: their names, and the checks that keep earlier work from harm."""

import argparse
from pathlib import Path

from onward import _core, _destinations
from onward._cli.train_task import Subject
from onward._data.formats import holds_arrays
from onward.errors import InvalidArgument
from onward.genai._convert import require_replaceable
from onward.genai._hub import ADAPTER_FILES
from onward.training._sources import is_model_name


def _checkpoint_beside(output: Path) -> Path:
    """Name the checkpoint. Only ".onnx" is dropped, since the dot in "lr0.1" starts no suffix."""
    return output.parent / f"{output.stem if is_model_name(output.name) else output.name}.ckpt"


def _checkpoint_to_resume(output: Path) -> Path:
    """Find the checkpoint to resume from.

    Runs that kept no record in their checkpoints dropped any suffix from the output's name.
    """
    usual, shortened = _checkpoint_beside(output), output.parent / f"{output.stem}.ckpt"
    is_older = (
        not usual.exists()
        and shortened.is_file()
        and not _core.read_checkpoint_header(shortened)[1]
    )
    return shortened if is_older else usual


def fill_in_names(arguments: argparse.Namespace, model: Subject) -> None:
    """Name the files, and set `writes` to "adapter", "folder" or "file"."""
    output: Path | None = arguments.output
    is_file = output is not None and is_model_name(output.name)
    is_language = model.language is not None and not is_file
    has_adapter = bool(arguments.lora or arguments.adapter) and not arguments.merge
    if has_adapter and (is_language or (output is not None and output.suffix == ".lora")):
        arguments.writes, usual = "adapter", f"{arguments.data.stem}.lora"
    elif is_language and not (model.home.file and holds_arrays(arguments.data)):
        arguments.writes, usual = "folder", f"{model.home.name.rpartition('/')[2]}.tuned"
    else:
        arguments.writes, usual = "file", f"{model.source.stem}.tuned.onnx"
    arguments.output = output or Path(usual)
    given = arguments.resume if isinstance(arguments.resume, Path) else None
    if arguments.resume is True:
        arguments.resume = arguments.checkpoint or _checkpoint_to_resume(arguments.output)
    arguments.checkpoint = arguments.checkpoint or given or _checkpoint_beside(arguments.output)


def _stage_files(folder: Path | None, count: int) -> list[Path]:
    """Name the stages' files. Their folder is made now, so that it can be checked too."""
    if folder is None:
        return []
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidArgument(
            f"cannot make the folder '{folder}': {error.strerror}; give another --export-stages"
        ) from error
    return [folder / f"stage_{i}.onnx" for i in range(count)]


def _refuse_to_replace(paths: list[Path | None], remedy: str) -> None:
    for path in filter(None, paths):
        if any(path.iterdir()) if path.is_dir() else path.is_file() and path.stat().st_size > 0:
            raise InvalidArgument(
                f"'{path}' exists, perhaps from an earlier run; {remedy}choose another name, "
                "or add --overwrite to replace it"
            )


def _check_folder(arguments: argparse.Namespace, model: Subject, others: list[Path]) -> list[Path]:
    """Check a result that is a folder, and return the files that it has already."""
    folder: Path = arguments.output
    if _core.is_same_file(folder, model.home.folder) or (folder.exists() and not folder.is_dir()):
        raise InvalidArgument(
            f"cannot write the folder '{folder}', since that is taken; give another -o"
        )
    _destinations.check([folder.absolute().parent / f".{folder.name}.tmp"], [])
    if arguments.writes == "adapter":
        return [folder / name for name in ADAPTER_FILES if folder.is_dir()]
    require_replaceable(folder)
    for path in others:
        if path.resolve().is_relative_to(folder.resolve()):
            raise InvalidArgument(f"replacing '{folder}' would lose '{path}'; keep that elsewhere")
    return []


def check(arguments: argparse.Namespace, model: Subject, stages: int) -> None:
    """Refuse at the start whatever would fail at the end, or would destroy earlier work."""
    graphs = [
        model.source,
        *([Path(arguments.loss)] if is_model_name(arguments.loss or "") else []),
    ]
    read = [arguments.data, *graphs]
    read += [data for graph in graphs for data in _destinations.external_data(graph)]
    if model.source.is_dir():
        read += model.source.iterdir()
    if arguments.adapter:
        read += [Path(arguments.adapter, name) for name in ADAPTER_FILES]
    goes_on = arguments.resume and _core.is_same_file(arguments.resume, arguments.checkpoint)
    if arguments.resume and not goes_on:
        read.append(arguments.resume)
    results = [arguments.log, *_stage_files(arguments.export_stages, stages)]
    written = [x for x in (arguments.checkpoint, *results, arguments.plot, arguments.trace) if x]
    is_file = arguments.writes == "file"
    written += [arguments.output] if is_file else _check_folder(arguments, model, written)
    _destinations.check(written, read)
    if arguments.overwrite or goes_on:
        return
    if arguments.resume:
        _refuse_to_replace([arguments.checkpoint], "")
    else:
        _refuse_to_replace(
            [arguments.checkpoint, arguments.output, *results], "add --resume to go on with that, "
        )
