"""The part of onnxruntime's transformer tools that running a model needs."""
