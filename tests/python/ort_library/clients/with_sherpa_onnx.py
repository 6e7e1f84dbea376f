"""Speak with a Piper voice, and no noise: with_sherpa_onnx.py FOLDER PHONEMES OUTPUT"""

import sys

import numpy as np
import sherpa_onnx

folder, phonemes, output = sys.argv[1:]
voice = sherpa_onnx.OfflineTtsVitsModelConfig(
    model=f"{folder}/voice.onnx", tokens=f"{folder}/tokens.txt", noise_scale=0, noise_scale_w=0
)
model = sherpa_onnx.OfflineTtsModelConfig(vits=voice, num_threads=2)
request = sherpa_onnx.GenerationConfig()
request.phoneme_codepoints = [list(map(ord, phonemes))]
# Shortening the pauses depends on a threshold, which a rounding error could cross.
request.silence_scale = 1
audio = sherpa_onnx.OfflineTts(sherpa_onnx.OfflineTtsConfig(model=model)).generate("-", request)
np.save(output, np.float32(audio.samples))
