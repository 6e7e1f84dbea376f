"""Training ONNX models. The manual's page on training has the whole story."""

from onward.training._gradient_model import gradient_model
from onward.training._parallel import Parallel
from onward.training._settings import (
    SGD,
    Adam,
    AdamW,
    ConstantSchedule,
    Contrastive,
    CosineSchedule,
    CrossEntropy,
    DynamicLossScale,
    Group,
    Head,
    Lamb,
    LinearSchedule,
    Lora,
    NextToken,
    PolynomialSchedule,
)
from onward.training._trainer import Trainer

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "ConstantSchedule",
    "Contrastive",
    "CosineSchedule",
    "CrossEntropy",
    "DynamicLossScale",
    "Group",
    "Head",
    "Lamb",
    "LinearSchedule",
    "Lora",
    "NextToken",
    "Parallel",
    "PolynomialSchedule",
    "Trainer",
    "gradient_model",
]

# Pickles name classes by their modules, which must then stay where they are.
for _name in __all__:
    globals()[_name].__module__ = __name__
