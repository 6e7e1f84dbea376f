"""The settings of a Trainer. The engine checks their values when the Trainer is made."""

import dataclasses
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from onward.errors import InvalidArgument

LOSSES = ("cross_entropy", "mse", "l1", "bce_with_logits", "next_token", "contrastive")


@dataclass(frozen=True)
class Group:
    """Optimizer settings for the weights that match these names or patterns.

    If several groups match a weight, the first one counts.
    """

    parameters: str | Sequence[str]
    _: KW_ONLY
    lr: float | None = None
    weight_decay: float | None = None
    momentum: float | None = None
    betas: tuple[float, float] | None = None
    eps: float | None = None


@dataclass(frozen=True)
class Optimizer:
    lr: float | None = None
    """The default is 0.001, but Adam and AdamW give a pretrained model a fine-tuning rate."""
    _: KW_ONLY
    weight_decay: float = 0.0
    groups: Sequence[Group] = ()


@dataclass(frozen=True, kw_only=True)
class SGD(Optimizer):
    """Stochastic gradient descent, as in `torch.optim.SGD`."""

    _type: ClassVar = "sgd"
    momentum: float = 0.0
    nesterov: bool = False


@dataclass(frozen=True, kw_only=True)
class Adam(Optimizer):
    """Adam, as in `torch.optim.Adam`. The weight decay is added to the gradient."""

    _type: ClassVar = "adam"
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    bias_correction: bool = True


@dataclass(frozen=True, kw_only=True)
class AdamW(Optimizer):
    """AdamW, as in `torch.optim.AdamW`, except that the weight decay is 0 by default."""

    _type: ClassVar = "adamw"
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    bias_correction: bool = True
    rule: str = "pytorch"
    """With "huggingface" the decay follows the step, and `eps` is not corrected for bias."""


@dataclass(frozen=True, kw_only=True)
class Lamb(Optimizer):
    """AdamW's direction, scaled for each tensor by the ratio of the weights' norm to its own."""

    _type: ClassVar = "lamb"
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-6
    bias_correction: bool = False
    min_ratio: float = 0.0
    max_ratio: float | None = None


@dataclass(frozen=True)
class Schedule:
    total_steps: int
    _: KW_ONLY
    warmup: float = 0.002
    """The learning rate rises from 0 over this share of the steps."""
    warmup_steps: int | None = None
    """If this is set, the warm-up takes this many steps, and `warmup` is ignored."""


@dataclass(frozen=True, kw_only=True)
class ConstantSchedule(Schedule):
    """After the warm-up, the rate stays constant."""

    _type: ClassVar = "constant"


@dataclass(frozen=True, kw_only=True)
class LinearSchedule(Schedule):
    """After the warm-up, the rate falls evenly to 0."""

    _type: ClassVar = "linear"


@dataclass(frozen=True, kw_only=True)
class CosineSchedule(Schedule):
    """After the warm-up, the rate follows a cosine. Half a cycle ends at 0."""

    _type: ClassVar = "cosine"
    cycles: float = 0.5


@dataclass(frozen=True, kw_only=True)
class PolynomialSchedule(Schedule):
    """After the warm-up, the rate falls to `end_lr` as a power of the steps that are left."""

    _type: ClassVar = "polynomial"
    power: float = 1.0
    end_lr: float = 1e-7


@dataclass(frozen=True, kw_only=True)
class CrossEntropy:
    """The loss "cross_entropy", with options. The labels are classes, counted from 0."""

    _type: ClassVar = "cross_entropy"
    class_weights: Sequence[float] | None = None
    ignore_index: int = -100
    axis: int | None = None
    """The classes lie along this axis. The default is the last, or 1 at rank 4 or more."""
    label_smoothing: float = 0.0
    """This share of each label is spread over all the classes."""


@dataclass(frozen=True, kw_only=True)
class NextToken:
    """The loss "next_token", with options. Each token of a language model predicts the next."""

    _type: ClassVar = "next_token"
    ignore_index: int = -100
    label_smoothing: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Contrastive:
    """The loss "contrastive", with options. Rows 0 and 1 are a pair, as are 2 and 3, and so on."""

    _type: ClassVar = "contrastive"
    temperature: float = 0.05
    """The cosines are divided by this."""
    pooling: str = "mean"
    """Tokens are pooled by their "mean", or by taking the "first"."""


@dataclass(frozen=True)
class Lora:
    """A LoRA adapter, which trains in the place of the model's own weights."""

    rank: int | None = None
    """The default is 16."""
    _: KW_ONLY
    alpha: float | None = None
    """The adapter's result is scaled by alpha / rank. The default is twice the rank."""
    dropout: float | None = None
    targets: str | Sequence[str] | None = None
    """These names or patterns choose the modules, in place of all the usual ones."""
    path: str | os.PathLike[str] | None = None
    """Training goes on from the adapter in this folder, which has its own rank and modules."""
    base_model: str | None = None
    """A saved adapter names its model by this. The default is the name that the trainer has."""


@dataclass(frozen=True)
class Head:
    """Pooling and a new linear layer, whose weights are "head.weight" and "head.bias"."""

    outputs: int
    _: KW_ONLY
    pooling: str = "mean"
    """Tokens or pixels are pooled by their "mean", by taking the "first" token, or "none" at all.
    """
    mask: str | None = None
    """This input is 1 for the tokens that count. The default is any "attention_mask"."""
    replaces: bool = True
    """A model that ends in a linear layer loses that, unless this is false."""


@dataclass(frozen=True, kw_only=True)
class DynamicLossScale:
    """A loss scale that halves on each overflow, and doubles after `window` steps without one."""

    initial: float = 2.0**16
    window: int = 2000
    minimum: float = 1.0
    maximum: float = 2.0**24


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
        if hasattr(value, "_type"):
            fields["type"] = value._type
        value = fields
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, Iterable) and not isinstance(value, type):
        return [_plain(item) for item in value]
    raise InvalidArgument(
        f"expected numbers, names or the settings of onward.training, got {value!r}"
    )


def to_json(settings: Mapping[str, Any]) -> str:
    return json.dumps(_plain(settings))
