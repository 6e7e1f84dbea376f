"""Finding out which packages some data needs, before its model is downloaded."""

from pathlib import Path

from onward import _extras
from onward._data.formats import format_of
from onward._model_folder import IMAGE_CONFIG, preview
from onward._text_files import read_object

_TOKENIZER, _SETTINGS, _TEMPLATE = "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"


def require_for_examples(model: str, *, may_chat: bool = False) -> None:
    """A model on the Hub tells by its small files whether it takes text or pictures.

    A local model takes no time to find, so its preparation makes the check.
    """
    if _extras.has("tokenizers", "PIL", *["jinja2"] * may_chat):
        return
    files = preview(model, (_TOKENIZER, _SETTINGS, _TEMPLATE, IMAGE_CONFIG))
    if _TOKENIZER in files:
        _extras.require("train", "tokenizers")
        settings = read_object(files[_SETTINGS]) if _SETTINGS in files else {}
        if may_chat and (_TEMPLATE in files or settings.get("chat_template")):
            _extras.require("train", "jinja2")
    elif IMAGE_CONFIG in files:
        _extras.require("train", "PIL")


def require_for_data(model: str, data: Path) -> None:
    kind = format_of(data)
    if kind == "folder":
        _extras.require("train", "PIL")
    elif kind == "text":
        _extras.require("train", "tokenizers")
    elif kind == "table":
        if data.suffix.lower() == ".parquet":
            _extras.require("train", "pyarrow")
        require_for_examples(model, may_chat=True)
