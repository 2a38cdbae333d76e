"""`firstdiff record-onnxruntime`. It alone needs numpy, onnx and onnxruntime."""
