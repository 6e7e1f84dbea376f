"""Teaches a published encoder the topics of short texts: python fine_tune_minilm.py [FOLDER]

The texts are fortune cookies, and a topic is the file that one is in. `apt-get install fortunes`
puts them in the default folder. It needs the `tokenizers` package.
"""

import sys
from pathlib import Path

import numpy as np
import onward
from huggingface_hub import hf_hub_download
from onward import training
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
FOLDER = "/usr/share/games/fortunes"
TOPICS = ("computers", "law", "politics", "science", "startrek")
TEXTS_PER_TOPIC = 200
HELD_OUT = 200
MAX_TOKENS = 48
EPOCHS = 2
BATCH = 16

Example = tuple[list[int], int]


def read_examples(folder: Path, rng: np.random.Generator) -> list[Example]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    examples = []
    for label, topic in enumerate(TOPICS):
        texts = sorted(set((folder / topic).read_text().split("\n%\n")) - {""})
        for i in rng.permutation(len(texts))[:TEXTS_PER_TOPIC]:
            examples.append((tokenizer.encode(texts[i], padding=None).ids[:MAX_TOKENS], label))
    return [examples[i] for i in rng.permutation(len(examples))]


def batch_of(examples: list[Example]) -> dict[str, np.ndarray]:
    length = max(len(tokens) for tokens, _ in examples)
    ids = np.array([tokens + [0] * (length - len(tokens)) for tokens, _ in examples])
    return {
        "input_ids": ids,
        "attention_mask": (ids != 0).astype(np.int64),
        "token_type_ids": np.zeros_like(ids),
        "labels": np.array([label for _, label in examples]),
    }


def main() -> None:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else FOLDER)
    if not (folder / TOPICS[0]).exists():
        sys.exit(f"There are no fortunes in {folder}. Install fortunes, or name another folder.")
    onward.set_seed(0)
    rng = np.random.default_rng(0)
    examples = read_examples(folder, rng)
    held_out, examples = batch_of(examples[:HELD_OUT]), examples[HELD_OUT:]
    trainer = training.Trainer(
        f"hf://{REPOSITORY}/onnx/model.onnx",
        loss="cross_entropy",
        head=training.Head(len(TOPICS)),
        optimizer=training.AdamW(lr=1e-4, groups=[training.Group("head.*", lr=3e-3)]),
        schedule=training.LinearSchedule(EPOCHS * len(examples) // BATCH, warmup=0.1),
        frozen=["embeddings.*"],
        max_grad_norm=1,
    )

    def report(when: str) -> np.ndarray:
        logits = trainer.predict(held_out)["logits"]
        accuracy = np.mean(logits.argmax(axis=1) == held_out["labels"])
        print(f"{when}: held-out accuracy {accuracy:.1%}", flush=True)
        return logits

    report("Before")
    for epoch in range(1, EPOCHS + 1):
        for rows in rng.permutation(len(examples)).reshape(-1, BATCH):
            trainer.train_step(batch_of([examples[i] for i in rows]))
        logits = report(f"Epoch {epoch}")
    trainer.export("fortunes.onnx")
    np.savez("fortunes-held-out.npz", **held_out, logits=logits)
    print("Wrote fortunes.onnx, and the held-out batch with its logits to fortunes-held-out.npz")


if __name__ == "__main__":
    main()
