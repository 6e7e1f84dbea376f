"""What transformers generates. Takes a model's name; reads prompts and searches as JSON."""

import json
import sys

import torch
import transformers

name, (prompts, searches) = sys.argv[1], json.load(sys.stdin)
has_encoder = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
kind = transformers.AutoModelForSeq2SeqLM if has_encoder else transformers.AutoModelForCausalLM
model = kind.from_pretrained(name, dtype=torch.float32)


def generate(prompt, search):
    ids = torch.tensor([prompt])
    tokens = model.generate(ids, attention_mask=torch.ones_like(ids), **search)[0].tolist()
    return tokens[:-1] if tokens[-1] == model.generation_config.eos_token_id else tokens


print(json.dumps([[generate(prompt, search) for prompt in prompts] for search in searches]))
