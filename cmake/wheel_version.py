"""A package's version. Providers.cmake computes the same, and checks that the two agree.

A public index refuses a local label, so the build with every provider has none. Any other build
lists its providers there, and so does one that bundles a DirectML.dll.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]


def _find(pattern: str, file: str) -> str:
    return str(re.findall(pattern, (ROOT / file).read_text())[0])


def version(environment: Mapping[str, str]) -> str:
    release = _find(r"project\(onward VERSION (\S+)", "CMakeLists.txt")
    known = _find(r"set\(ONWARD_KNOWN_PROVIDERS (.*)\)", "cmake/Providers.cmake").split()
    wanted = (environment.get("ONWARD_PROVIDERS") or ",".join(known)).split(",")
    providers = [each for each in known if each in wanted]
    if providers == known and not environment.get("ONWARD_DIRECTML_DLL"):
        return release
    return f"{release}+" + ".".join(["cpu", *providers])


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, str]:
    return {"version": version(os.environ)}
