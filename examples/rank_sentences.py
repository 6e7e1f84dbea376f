"""Ranks sentences by how close they are in meaning to a query: python rank_sentences.py [QUERY]"""

import sys
import time

import numpy as np
import onward as ort
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
QUERY = "How do I make my program run faster?"
SENTENCES = [
    "The cat slept on the windowsill all afternoon.",
    "Profile the code first, then optimise the loops where the time goes.",
    "Simmer the sauce for twenty minutes before adding the basil.",
    "A compiler turns source code into machine instructions.",
    "Interval training helps sprinters to run faster.",
]


def rank(query: str, model: str, vocabulary: str) -> None:
    tokenizer = Tokenizer.from_file(vocabulary).compile()
    rows = [tokenizer.encode(sentence, padding=None).ids for sentence in [query, *SENTENCES]]
    ids = np.array([np.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows], np.int64)
    mask = (ids != 0).astype(np.int64)

    start = time.perf_counter()
    session = ort.InferenceSession(model)
    loaded = time.perf_counter()
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    (tokens,) = session.run(None, inputs)
    done = time.perf_counter()

    vectors = (tokens * mask[:, :, None]).sum(axis=1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    print(f"Query: {query}\n")
    for score, sentence in sorted(zip(vectors[1:] @ vectors[0], SENTENCES, strict=True))[::-1]:
        print(f"  {score:5.2f}  {sentence}")
    print(f"\nLoaded {REPOSITORY} in {(loaded - start) * 1000:.0f} ms, ", end="")
    print(f"and embedded {len(ids)} sentences in {(done - loaded) * 1000:.1f} ms.")


def main() -> None:
    try:
        vocabulary = hf_hub_download(REPOSITORY, "tokenizer.json")
        model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    except Exception as error:  # The network's errors have no common base.
        print(f"Cannot reach the Hugging Face Hub for {REPOSITORY} ({type(error).__name__}).")
        print("Running a small built-in model instead.\n")
        import find_edges

        find_edges.main()
    else:
        rank(" ".join(sys.argv[1:]) or QUERY, model, vocabulary)


if __name__ == "__main__":
    main()
