"""Programs that a measure runs in processes of their own, such as one engine's trainer."""

from pathlib import Path


def script(name: str) -> list[str]:
    """Return the arguments that make a Python interpreter run the worker of that name."""
    return [str(Path(__file__).parents[1] / "run_worker.py"), name]
