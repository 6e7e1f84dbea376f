"""From safetensors to a folder of ONNX files, with genai_config.json."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onward import _core
from onward._config import session_config
from onward._files import atomic_folder
from onward._options import SessionOptions
from onward._text_files import read_object
from onward.errors import InvalidArgument
from onward.genai import _hub, _spectrogram
from onward.genai._config import Config, PathLike
from onward.genai._progress import reading_weights

_AUDIO_CONFIG = "audio_processor_config.json"
_GRAPH_FILE = re.compile(r"(model|encoder|decoder)\.onnx(\.\w+)*")


def require_replaceable(folder: Path) -> None:
    """Refuse a folder that holds anything but an earlier conversion."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InvalidArgument(f"cannot write the folder '{folder}', since that is a file")
    names = [x.relative_to(folder).as_posix() for x in folder.rglob("*") if not x.is_dir()]
    others = [
        name
        for name in names
        if name not in (*_hub.SMALL_FILES, _AUDIO_CONFIG) and not _GRAPH_FILE.fullmatch(name)
    ]
    if names and (others or "genai_config.json" not in names):
        raise InvalidArgument(
            f"replacing '{folder}' would lose '{min(others or names)}'; name a new folder, or one "
            "that holds just an earlier conversion"
        )


def _audio_config(mel_bins: int) -> dict[str, object]:
    """Tell onnxruntime-genai how to make Whisper's spectrogram."""
    sizes = {"n_fft": _spectrogram.FRAME, "hop_length": _spectrogram.HOP}
    steps = [
        {"name": "audio_decoder", "type": "AudioDecoder"},
        {"name": "STFT", "type": "STFTNorm", "attrs": sizes | {"frame_length": _spectrogram.FRAME}},
        {
            "name": "log_mel_spectrogram",
            "type": "LogMelSpectrum",
            "attrs": sizes | {"chunk_size": 30, "n_mel": mel_bins},
        },
    ]
    return {"feature_extraction": {"sequence": [{"operation": step} for step in steps]}}


@contextmanager
def model_folder(output: PathLike) -> Iterator[Path]:
    """Make a folder that takes the place of `output`, unless that holds more than a model."""
    target = Path(os.path.realpath(output))
    require_replaceable(target)
    with atomic_folder(target) as draft:
        yield draft
        require_replaceable(target)


def write_configs(config: "_core.GenerationConfig", folder: Path) -> None:
    """Write the tokenizer and the configs that go with a model's graphs."""
    for name in _hub.SMALL_FILES:
        if (config.folder / name).exists():
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(config.folder / name, folder / name)
    if config.has_safetensors:
        own = json.loads(config.export_config())
        (folder / "genai_config.json").write_text(json.dumps(own, indent=2) + "\n")
    if config.transcribes:
        mel_bins = read_object(config.folder / "config.json").get("num_mel_bins", 80)
        (folder / _AUDIO_CONFIG).write_text(json.dumps(_audio_config(mel_bins)))


def decoder_path(folder: Path) -> Path:
    """Return where the decoder belongs, in a folder that has its configs."""
    decoder = read_object(folder / "genai_config.json").get("model", {}).get("decoder", {})
    return folder / Path(decoder.get("filename", "model.onnx")).name


def convert(
    name_or_folder: PathLike,
    output: PathLike,
    *,
    quantize: str | None = None,
    adapter: PathLike | None = None,
    options: SessionOptions | None = None,
) -> Path:
    """Write a model in safetensors as ONNX files, which onnxruntime-genai runs too.

    Args:
        name_or_folder: As for `load`.
        output: The folder to write, whole or not at all. It may hold an earlier conversion.
        quantize: "int8" or "int4", to round the weights as `load` would.
        adapter: A LoRA adapter, which is merged into the weights before those are rounded.
        options: Its thread count is used.
    """
    with model_folder(output) as draft:
        config = Config(name_or_folder, variant=_hub.SAFETENSORS, quantize=quantize)
        parsed = config._with_adapters({"merged": adapter} if adapter else {})._parsed
        session = session_config(options or SessionOptions(), [])
        with reading_weights(parsed, "Converting") as count:
            _core.convert_model(parsed, session, draft, count)
        write_configs(parsed, draft)
    return Path(os.path.realpath(output))
