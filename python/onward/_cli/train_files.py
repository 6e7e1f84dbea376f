"""The files of `onward train`: their names, and the checks that keep earlier work from harm."""

import argparse
from pathlib import Path

from onward import _core
from onward._cli import destinations, history
from onward.errors import InvalidArgument
from onward.training._sources import is_model_name


def _checkpoint_beside(output: Path) -> Path:
    """Name the checkpoint. Only ".onnx" is dropped, since the dot in "lr0.1" starts no suffix."""
    return output.parent / f"{output.stem if is_model_name(output.name) else output.name}.ckpt"


def _checkpoint_to_resume(output: Path) -> Path:
    """Find the checkpoint to resume from.

    Runs that kept no record in their checkpoints dropped any suffix from the output's name.
    """
    usual, shortened = _checkpoint_beside(output), output.parent / f"{output.stem}.ckpt"
    is_older = not usual.exists() and shortened.is_file() and not _core.read_run_record(shortened)
    return shortened if is_older else usual


def fill_in_names(arguments: argparse.Namespace, model: Path) -> None:
    arguments.output = arguments.output or Path(f"{model.stem}.tuned.onnx")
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
        if path.is_file() and path.stat().st_size > 0:
            raise InvalidArgument(
                f"'{path}' exists, perhaps from an earlier run; {remedy}choose another name, "
                "or add --overwrite to replace it"
            )


def check(arguments: argparse.Namespace, model: Path, stages: int) -> None:
    """Refuse at the start whatever would fail at the end, or would destroy earlier work."""
    if arguments.plot:
        history.check_plot(arguments.plot)
    graphs = [model, *([Path(arguments.loss)] if is_model_name(arguments.loss) else [])]
    read = [arguments.data, *graphs]
    read += [data for graph in graphs for data in destinations.external_data(graph)]
    goes_on = arguments.resume and _core.is_same_file(arguments.resume, arguments.checkpoint)
    if arguments.resume and not goes_on:
        read.append(arguments.resume)
    results = [arguments.output, arguments.log, *_stage_files(arguments.export_stages, stages)]
    written = [arguments.checkpoint, *results, arguments.plot, arguments.trace]
    destinations.check([path for path in written if path], read)
    if arguments.overwrite or goes_on:
        return
    if arguments.resume:
        _refuse_to_replace([arguments.checkpoint], "")
    else:
        _refuse_to_replace([arguments.checkpoint, *results], "add --resume to go on with that, ")
