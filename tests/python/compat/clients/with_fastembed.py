"""Embeds the sentences of argv[2:] with fastembed, into the file argv[1]."""

import os
import sys

import numpy as np
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from huggingface_hub import snapshot_download

NAME = "Xenova/all-MiniLM-L6-v2"
FILES = [
    "onnx/model.onnx",
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
]

TextEmbedding.add_custom_model(NAME, PoolingType.MEAN, True, ModelSource(hf=NAME), 384)
folder = snapshot_download(NAME, allow_patterns=FILES)
model = TextEmbedding(NAME, cache_dir=os.path.dirname(sys.argv[1]), specific_model_path=folder)
np.save(sys.argv[1], np.array(list(model.embed(sys.argv[2:], batch_size=4))))
