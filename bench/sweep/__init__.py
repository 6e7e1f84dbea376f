"""Every operator, in the layouts, types and sizes that real models use, by family."""

from sweep import attention, convolution, elementwise, images, ml, movement, products, reduction
from sweep.case import Case

FAMILIES = (elementwise, movement, reduction, products, convolution, images, attention, ml)

UNTIMED = {
    "ai.onnx.preview.training.Gradient": "It is a training step, which has its own measure.",
    "ai.onnx.ml.CastMap": "It reads one small map, which costs less than passing it from Python.",
    "ai.onnx.ml.DictVectorizer": "It reads such a map too.",
    "ai.onward.Assert": "It checks one flag.",
    "ai.onward.StopGradient": "It does nothing outside training.",
    "ImageDecoder": "The system's codecs do its work.",
}
"""These operators have no case, for the reason given."""


def cases() -> list[Case]:
    return [case for family in FAMILIES for case in family.cases()]
