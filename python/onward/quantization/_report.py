"""What quantizing a model has done to it."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from onward._plots import check_plot, save_figure
from onward._printing import plain
from onward.errors import Fail, InvalidArgument

_MOST_NAMED = 5
_REASONS = {
    "sensitive": "Spared, since the outputs are sensitive to them",
    "slower": "Left to multiply in float32, since int8 would be slower",
    "out of range": "Kept in float32, since their numbers would not fit float16",
}


@dataclass(frozen=True)
class Agreement:
    """How near the result is to the original, on the held-out examples."""

    output: str
    """The figures are those of this value, which has the largest error."""
    error: float
    """This is the root mean square of the differences, as a share of the original's standard
    deviation. For a language model it is the mean KL divergence, in nats for each token."""
    cosine: float
    least_cosine: float
    top1: float | None
    """For scores of classes or tokens, this is the share of rows whose best one is the same."""


@dataclass(frozen=True)
class Layer:
    name: str
    op: str
    weights: int
    form: str
    """This is what it has become, such as "int8 static" or "unchanged"."""
    reason: str
    """If it is spared, this is "sensitive", "slower" or "out of range"."""
    error: float | None
    """This is the outputs' error if only this layer is quantized, where that was measured."""


@dataclass(frozen=True)
class Report:
    """Each pair has the original's figure, and then the result's."""

    output: Path
    to: str
    is_language_model: bool
    tolerance: float
    agreement: Agreement | None
    """There is none if no output of the model can be compared."""
    calibration_examples: int
    held_out_examples: int
    has_real_data: bool
    preparation: str
    """This says how the data became the model's inputs."""
    layers: list[Layer]
    size_bytes: tuple[int, int] | None = None
    milliseconds: tuple[float, float] | None = None
    """These are for one example, or for each token that a language model generates."""

    @property
    def measure(self) -> str:
        return "KL divergence" if self.is_language_model else "error"

    def __str__(self) -> str:
        lines = []
        if self.size_bytes:
            before, after = self.size_bytes
            lines.append(f"Size: {_size(before)} -> {_size(after)} ({after / before:.0%})")
        if self.milliseconds:
            old, new = self.milliseconds
            unit = "token" if self.is_language_model else "example"
            lines.append(f"Time for each {unit}: {old:.3g} ms -> {new:.3g} ms ({old / new:.2f}x)")
        forms = Counter(layer.form for layer in self.layers if layer.weights)
        layers = ", ".join(f"{count} {form}" for form, count in forms.most_common())
        return "\n".join(
            map(plain, [*lines, *self._agreement(), f"Layers: {layers}", *self._spared()])
        )

    def _agreement(self) -> list[str]:
        if not (own := self.agreement):
            return ["Agreement: not checked, since no output follows from the weights in floats"]
        figures = [f"{self.measure} {own.error:.3g} (tolerance {self.tolerance:g})"]
        if not self.is_language_model:
            figures.append(f"cosine {own.cosine:.4f} (least {own.least_cosine:.4f})")
        if own.top1 is not None:
            figures.append(f"same top-1 {own.top1:.1%}")
        examples = (
            f"{self.held_out_examples} held out, {self.calibration_examples} for calibration"
            if self.has_real_data
            else "generated, so check the result on your own, or give them as the data"
        )
        inputs = [f"Inputs: {self.preparation}"] if self.preparation else []
        return [
            f"Agreement of '{own.output}': {', '.join(figures)}",
            f"Examples: {examples}",
            *inputs,
        ]

    def _spared(self) -> list[str]:
        lines = []
        for reason, title in _REASONS.items():
            spared = [layer for layer in self.layers if layer.reason == reason]
            spared.sort(key=lambda layer: (layer.error or 0, layer.weights), reverse=True)
            names = [f"  {layer.name}: {layer.form}" for layer in spared[:_MOST_NAMED]]
            more = [f"  and {len(spared) - len(names)} more"] * (len(spared) > len(names))
            lines += [f"{title}:", *names, *more] if spared else []
        return lines

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw each layer's error, as a .png, .svg or .pdf file. It needs `measure_layers`."""
        check_plot(Path(path))
        from matplotlib.figure import Figure

        layers = [layer for layer in self.layers if layer.error is not None]
        if not layers:
            raise InvalidArgument(
                "there is nothing to plot: a layer's error is measured only with measure_layers, "
                "and only outside the model's branches and loops"
            )
        figure = Figure((9, 1.5 + 0.15 * len(layers)), layout="constrained")
        axes = figure.subplots()
        for form in dict.fromkeys(layer.form for layer in layers):
            own = {i: layer.error or 0 for i, layer in enumerate(layers) if layer.form == form}
            axes.barh(list(own), list(own.values()), label=form)
        axes.axvline(self.tolerance, color="0.3", linestyle="--", label="tolerance for the whole")
        names = [plain(layer.name)[-60:] for layer in layers]
        axes.set_yticks(range(len(layers)), names, fontsize=7, parse_math=False)
        axes.set(xscale="log", ylim=(len(layers), -1))
        axes.set_xlabel(f"The outputs' {self.measure}, if only that layer is quantized")
        figure.legend(loc="outside upper center", ncols=3)
        save_figure(figure, Path(path))


def _size(count: int) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"


class ToleranceNotMet(Fail):
    """The result is too far from the original, even with half of its weights spared."""

    report: Report
    """This describes the nearest result. It has not been written."""
