"""Exports a YOLO of random weights in float16, and saves its results for noise as argv[1]."""

import os
import sys
from pathlib import Path

os.environ["YOLO_OFFLINE"] = "true"
os.environ["YOLO_AUTOINSTALL"] = "false"
os.environ["YOLO_CONFIG_DIR"] = str(Path(sys.argv[1]).parent)

import numpy as np
import onnxruntime
import torch
from ultralytics import YOLO

import onnx

os.chdir(Path(sys.argv[1]).parent)
torch.manual_seed(0)
yolo = YOLO("yolo11n.yaml")
# Until the norms have seen some data, the activations vanish and every picture gives one result.
with torch.no_grad():
    for module in yolo.model.train().modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    yolo.model(torch.rand(64, 3, 64, 64))
path = yolo.export(format="onnx", half=True, imgsz=64)
# ultralytics only warns if it cannot convert, and leaves the model in float32.
types = {tensor.data_type for tensor in onnx.load(path).graph.initializer}
assert onnx.TensorProto.FLOAT16 in types, types
# The export has silenced the log, in which the test counts the runs.
onnxruntime.set_default_logger_severity(0)
session = onnxruntime.InferenceSession(path)
pictures = torch.rand(3, 1, 3, 64, 64).numpy()
np.save(sys.argv[1], np.array([session.run(None, {"images": each})[0] for each in pictures]))
