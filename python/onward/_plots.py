"""Writing matplotlib's figures."""

from pathlib import Path
from typing import TYPE_CHECKING

from onward import _extras
from onward._files import atomic_write
from onward.errors import InvalidArgument

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PICTURE_FORMATS = ("png", "svg", "pdf")


def check_plot(path: Path) -> None:
    """Check that the plot can be drawn, so that a problem shows before the work and not after."""
    if path.suffix[1:].lower() not in _PICTURE_FORMATS:
        raise InvalidArgument(
            f"expected --plot to end in {', '.join(_PICTURE_FORMATS)}, got '{path}'"
        )
    _extras.require("plot", "matplotlib")


def save_figure(figure: "Figure", path: Path) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=120)
