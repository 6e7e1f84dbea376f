"""The optional packages, and the one message that says how to get those that are missing.

No index has Onward, and a checkout has no metadata for pip to read. A `pip` line therefore names an
extra's packages, and never Onward itself.
"""

import importlib.util

_TOKENIZERS = {"tokenizers": "tokenizers>=0.20", "jinja2": "jinja2>=3.1.6"}
_GENAI = _TOKENIZERS | {
    "llguidance": "llguidance>=1.9",
    "soundfile": "soundfile>=0.12",
    "soxr": "soxr>=0.3.5",
}

EXTRAS = {
    "genai": _GENAI,
    "serve": _GENAI
    | {
        "httptools": "httptools>=0.6",
        "prometheus_client": "prometheus_client>=0.20",
        "python_multipart": "python-multipart>=0.0.18",
        "starlette": "starlette>=1.0",
        "uvicorn": "uvicorn>=0.30",
    },
    "train": _TOKENIZERS | {"PIL": "pillow>=10.1", "pyarrow": "pyarrow>=14"},
    "plot": {"matplotlib": "matplotlib>=3.5"},
    "webgpu": {"onnxruntime_ep_webgpu": "onnxruntime-ep-webgpu>=0.5"},
}
"""Maps each extra's modules to their requirements, which a test keeps equal to pyproject.toml's.

The extras `cuda`, `cuda12` and `mpi` hold native libraries, so the engine itself names those.
"""

_PURPOSES = {
    "jinja2": "a chat template",
    "llguidance": "structured output",
    "matplotlib": "a plot",
    "PIL": "reading pictures",
    "pyarrow": "reading Parquet",
    "soundfile": "reading sound",
    "soxr": "reading sound",
    "tokenizers": "reading text",
}


def has(*modules: str) -> bool:
    """Return whether all the modules are installed. None of them is imported."""
    return all(map(importlib.util.find_spec, modules))


def remedy(extra: str) -> str:
    """Say how to get the rest of an extra."""
    missing = (f'"{wanted}"' for module, wanted in EXTRAS[extra].items() if not has(module))
    return f"install the extra '{extra}' with: pip install {' '.join(missing)}"


def require(extra: str, *modules: str, purpose: str | None = None) -> None:
    """Raise an ImportError unless these modules of the extra are installed, or by default all.

    The message says what the module is for, unless the caller has a wider purpose.
    """
    for module in modules or EXTRAS[extra]:
        if not has(module):
            package = EXTRAS[extra][module].partition(">")[0]
            problem = f"{purpose or _PURPOSES[module]} needs {package}"
            raise ImportError(f"{problem}; {remedy(extra)}", name=module)
