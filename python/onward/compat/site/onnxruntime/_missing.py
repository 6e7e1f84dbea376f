"""Saying plainly what Onward lacks."""

import sys

from . import _tools


def explain(name: str) -> str:
    if ".".join(name.split(".")[:2]) in _tools.PACKAGES:
        folder = _tools.installed_folder()
        if folder is None:
            return (
                f"`onnxruntime` is Onward in this process, and Onward takes {name} from an "
                "installed onnxruntime, but there is none. Run `pip install onnxruntime onnx`; "
                "models will still run on Onward. Or use `onward quantize`, which needs neither."
            )
        return f"{name} is not among the tools that were imported from '{folder}'; check the name"
    return (
        f"`onnxruntime` is Onward in this process, and Onward has no {name}. Run the step that "
        "needs it apart, without `onward exec` or onward.compat; Onward runs the files that "
        "onnxruntime's tools write. Onward's docs/migrating.md lists what is missing."
    )


class Finder:
    """An import hook that explains a missing submodule.

    It comes last among the finders, so it is asked only for modules that do not exist.
    """

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        # A program that only asks whether the module exists must get the usual answer.
        is_probe = sys._getframe(2).f_globals.get("__name__") == "importlib.util"
        if name.startswith(("onnxruntime.", "onnxruntime_genai.")) and not is_probe:
            raise ModuleNotFoundError(explain(name))
