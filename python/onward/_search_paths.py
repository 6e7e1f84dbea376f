"""The lists of paths in environment variables."""

import os


def put_first(variable: str, entry: str | os.PathLike[str]) -> None:
    """Start the variable's list with an entry, which it then has only once."""
    first, others = os.fspath(entry), os.environ.get(variable, "")
    parts = others.split(os.pathsep) if others else []
    os.environ[variable] = os.pathsep.join([first, *(part for part in parts if part != first)])
