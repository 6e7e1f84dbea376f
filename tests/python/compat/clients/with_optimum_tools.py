"""Embeds the sentences of argv[3:] into the file argv[1], after optimum's tool argv[2] has run."""

import sys
import tempfile

import numpy as np
from datasets import Dataset
from optimum.onnxruntime import ORTModelForFeatureExtraction, ORTOptimizer, ORTQuantizer
from optimum.onnxruntime.configuration import (
    AutoCalibrationConfig,
    AutoOptimizationConfig,
    AutoQuantizationConfig,
)
from transformers import AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
output, tool, *sentences = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(NAME)
model = ORTModelForFeatureExtraction.from_pretrained(NAME, export=True)

with tempfile.TemporaryDirectory() as folder:
    if tool == "optimizer":
        ORTOptimizer.from_pretrained(model).optimize(AutoOptimizationConfig.O2(), folder, None)
    else:
        quantizer = ORTQuantizer.from_pretrained(model)
        config = AutoQuantizationConfig.avx2(
            is_static=tool == "static", per_channel=True, operators_to_quantize=["MatMul"]
        )
        ranges = None
        if config.is_static:
            rows = Dataset.from_dict(dict(tokenizer(sentences, padding=True)))
            ranges = quantizer.fit(
                rows,
                AutoCalibrationConfig.minmax(rows),
                onnx_augmented_model_name=f"{folder}/augmented.onnx",
                operators_to_quantize=config.operators_to_quantize,
            )
        quantizer.quantize(config, folder, None, ranges)
    model = ORTModelForFeatureExtraction.from_pretrained(folder, file_name="model.onnx")
    states = [model(**tokenizer(each, return_tensors="np"))[0] for each in sentences]
np.save(output, np.array([state[0].mean(0) for state in states]))
