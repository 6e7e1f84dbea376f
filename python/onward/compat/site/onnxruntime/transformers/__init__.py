"""Of onnxruntime's transformer tools, only what running a model needs."""
