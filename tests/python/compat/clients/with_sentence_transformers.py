"""Embeds the sentences of argv[2:] with sentence-transformers, into the file argv[1]."""

import sys

import numpy as np
from sentence_transformers import SentenceTransformer

embeddings = []
for binds in (False, True):
    settings = {"file_name": "onnx/model.onnx", "use_io_binding": binds}
    model = SentenceTransformer("Xenova/all-MiniLM-L6-v2", backend="onnx", model_kwargs=settings)
    embeddings.append(model.encode(sys.argv[2:], batch_size=4))
np.save(sys.argv[1], np.array(embeddings))
