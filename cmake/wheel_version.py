"""A wheel's version: the project's, with its providers as the local label.

Providers.cmake checks that the two agree.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]


def _find(pattern: str, file: str) -> str:
    return str(re.findall(pattern, (ROOT / file).read_text())[0])


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, str]:
    release = _find(r"project\(onward VERSION (\S+)", "CMakeLists.txt")
    known = _find(r"set\(ONWARD_KNOWN_PROVIDERS (.*)\)", "cmake/Providers.cmake").split()
    wanted = (os.environ.get("ONWARD_PROVIDERS") or ",".join(known)).split(",")
    return {"version": f"{release}+" + ".".join(["cpu", *(p for p in known if p in wanted)])}
