"""Finds the speech in the 16 kHz samples of the file argv[2], into the file argv[1]."""

import sys

import numpy as np
import torch
from silero_vad import get_speech_timestamps, load_silero_vad

model = load_silero_vad(onnx=True)
audio = torch.from_numpy(np.load(sys.argv[2]))
spans = [[span["start"], span["end"]] for span in get_speech_timestamps(audio, model)]
assert spans, "no speech was found"
probabilities = model.audio_forward(audio, 16000).numpy().ravel()
np.save(sys.argv[1], np.concatenate([np.ravel(spans) / 16000, probabilities]))
