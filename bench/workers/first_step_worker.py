"""The least that a PyTorch program does before its first step of fine-tuning ends.

Arguments: MODEL DATA THREADS LOG. It tokenizes one batch alone, and writes that step's loss.
"""

import csv
import json
import sys
from pathlib import Path

import torch
import transformers

BATCH, RANK = 4, 16


def main(name: str, data: str, threads: str, log: str) -> None:
    torch.set_num_threads(int(threads))
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    lines = Path(data).read_text().splitlines()
    if data.endswith(".csv"):
        rows = list(csv.DictReader(lines))
        classes = sorted({row["label"] for row in rows})
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            name, num_labels=len(classes)
        )
        batch = tokenizer([row["text"] for row in rows[:BATCH]], padding=True, return_tensors="pt")
        labels = torch.tensor([classes.index(row["label"]) for row in rows[:BATCH]])
    else:
        import peft

        model = peft.get_peft_model(
            transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32"),
            peft.LoraConfig(r=RANK, target_modules="all-linear"),
        )
        chats = [json.loads(line)["messages"] for line in lines[:BATCH]]
        batch = tokenizer.apply_chat_template(chats, padding=True, return_tensors="pt")
        labels = batch["input_ids"]
    optimizer = torch.optim.AdamW((x for x in model.parameters() if x.requires_grad), fused=True)
    loss = model.train()(**batch, labels=labels).loss
    loss.backward()
    optimizer.step()
    Path(log).write_text(str(loss.item()))


if __name__ == "__main__":
    main(*sys.argv[1:])
