"""/v1/embeddings, and /v1/rerank in the form that Cohere and Jina gave it."""

import asyncio
import base64
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from onward._serving.batching import Encoded
from onward._serving.encoders import Encoder, Text
from onward._serving.fields import Fields, texts_or_tokens

MAX_TEXTS = 2048
_FEW_CHARACTERS = 2000
"""Less text than this is tokenized sooner than another thread could be woken."""


async def _results(
    encoder: Encoder, texts: Sequence[Text | list[int]], name: str, *, truncates: bool
) -> tuple[list[NDArray[Any]], dict[str, int]]:
    def encode() -> list[Encoded]:
        return [encoder.encode(text, name, truncates=truncates) for text in texts]

    size = sum(sum(map(len, x)) if isinstance(x, tuple) else len(x) + 20 for x in texts)
    encoded = encode() if size < _FEW_CHARACTERS else await asyncio.to_thread(encode)
    tokens = sum(len(each.ids) for each in encoded)
    return await encoder.batcher.results(encoded), {"prompt_tokens": tokens, "total_tokens": tokens}


async def embed(fields: Fields, encoder: Encoder) -> dict[str, Any]:
    texts = texts_or_tokens(fields, "input", MAX_TEXTS)
    is_base64 = fields.choice("encoding_format", "float", "base64") == "base64"
    dimensions, truncates = fields.get("dimensions", int), fields.get("truncate", bool)
    fields.skip("user")
    fields.finish()
    vectors, usage = await _results(encoder, texts, "input", truncates=truncates)
    if dimensions not in (None, len(vectors[0])):
        fields.refuse("dimensions", f"must be {len(vectors[0])}, which is what the model gives")

    def written(vector: NDArray[Any]) -> Any:
        return (
            base64.b64encode(vector.astype("<f4").tobytes()).decode()
            if is_base64
            else vector.tolist()
        )

    data = [
        {"object": "embedding", "index": i, "embedding": written(x)} for i, x in enumerate(vectors)
    ]
    return {"object": "list", "data": data, "usage": usage}


async def rerank(fields: Fields, encoder: Encoder) -> dict[str, Any]:
    query, given = fields.require("query", str), fields.require("documents", list)
    documents = [x.get("text") if isinstance(x, dict) else x for x in given]
    if not documents or not all(isinstance(x, str) for x in documents):
        fields.refuse("documents", "must be one or more strings, or objects that have a 'text'")
    if len(documents) > MAX_TEXTS:
        fields.refuse("documents", f"may have at most {MAX_TEXTS} items", 413)
    count = fields.number("top_n", int, 1, 2**31 - 1)
    returns_documents = fields.get("return_documents", bool, default=True)
    truncates = fields.get("truncate", bool)
    fields.skip("user")
    fields.finish()
    pairs = [(query, str(document)) for document in documents]
    scores, usage = await _results(encoder, pairs, "documents", truncates=truncates)
    results = [
        {"index": i, "relevance_score": float(scores[i])}
        | ({"document": {"text": documents[i]}} if returns_documents else {})
        for i in sorted(range(len(scores)), key=lambda i: -scores[i])[:count]
    ]
    return {"object": "list", "results": results, "usage": usage}
