"""What running a model needs of onnxruntime's transformer tools, if those are not installed."""
