"""Gives the model argv[1] and the inputs argv[2] to onnxruntime's tools, which write here."""

import sys

import numpy as np
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference
from onnxruntime.transformers.float16 import convert_float_to_float16

import onnx

MODEL, INPUTS = sys.argv[1:]


class Reader(quantization.CalibrationDataReader):
    def __init__(self):
        self.rows = ({"x": row[None]} for row in np.load(INPUTS))

    def get_next(self):
        return next(self.rows, None)


quantization.quantize_dynamic(MODEL, "dynamic.onnx")
quantization.quant_pre_process(MODEL, "prepared.onnx")
for method in ("MinMax", "Percentile", "Entropy"):
    quantization.quantize_static(
        "prepared.onnx",
        f"{method}.onnx",
        Reader(),
        calibrate_method=quantization.CalibrationMethod[method],
    )
for name, quantizer in {
    "nbits": MatMulNBitsQuantizer(onnx.load(MODEL), block_size=32),
    "bnb4": MatMulBnb4Quantizer(onnx.load(MODEL), MatMulBnb4Quantizer.NF4, 64),
}.items():
    quantizer.process()
    quantizer.model.save_model_to_file(f"{name}.onnx")
onnx.save(convert_float_to_float16(onnx.load(MODEL)), "float16.onnx")
onnx.save(SymbolicShapeInference.infer_shapes(onnx.load(MODEL)), "shapes.onnx")
