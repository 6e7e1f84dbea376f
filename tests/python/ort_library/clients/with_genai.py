"""Generate, and save the tokens and each step's logits: with_genai.py FOLDER OUTPUT TOKEN..."""

import sys

import numpy as np
import onnxruntime_genai as og

folder, output, *prompt = sys.argv[1:]
model = og.Model(folder)
params = og.GeneratorParams(model)
params.set_search_options(min_length=len(prompt) + 12, max_length=len(prompt) + 12)
generator = og.Generator(model, params)
generator.append_tokens(np.array(prompt, np.int32))
logits = []
while not generator.is_done():
    logits.append(generator.get_logits().copy())
    generator.generate_next_token()
np.savez(output, tokens=generator.get_sequence(0), logits=logits)
