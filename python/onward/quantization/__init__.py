"""Making a model smaller and faster, and checking that it still gives the same results."""

from onward.quantization._quantize import FORMATS, quantize
from onward.quantization._report import Agreement, Layer, Report, ToleranceNotMet

__all__ = ["FORMATS", "Agreement", "Layer", "Report", "ToleranceNotMet", "quantize"]
