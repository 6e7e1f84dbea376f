"""Real models behind the server, against sentence-transformers."""

import json
import os
import subprocess

import numpy as np
import pytest

from models import language_models
from support.servers import serve

pytestmark = pytest.mark.full

RANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
QUERY = "How many people live in Berlin?"
TEXTS = ["Berlin has 3.7 million inhabitants.", "Hi", "The Spree flows through Berlin. " * 9]
REFERENCE = f"""
import json, torch, sentence_transformers as st
vectors = st.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode({TEXTS})
pairs = [({QUERY!r}, text) for text in {TEXTS}]
scores = st.CrossEncoder({RANKER!r}).predict(pairs, activation_fn=torch.nn.Sigmoid())
print(json.dumps([vectors.tolist(), scores.tolist()]))
"""


def test_chat_embeddings_and_reranking_in_one_server():
    python = f"{os.environ['ONWARD_CLIENTS']}/bin/python"
    vectors, scores = json.loads(subprocess.check_output([python, "-c", REFERENCE]))
    ranker = language_models.exported(RANKER, "text-classification")
    with serve(language_models.built("int4"), "Xenova/all-MiniLM-L6-v2", ranker) as server:
        client = server.client()
        reply = client.embeddings.create(model="Xenova/all-MiniLM-L6-v2", input=TEXTS)
        np.testing.assert_allclose([x.embedding for x in reply.data], vectors, atol=1e-5)
        results = server.ask("/v1/rerank", {"query": QUERY, "documents": TEXTS})[1]["results"]
        found = {x["index"]: x["relevance_score"] for x in results}
        assert found == pytest.approx(dict(enumerate(scores)), rel=1e-3)

        messages = [{"role": "user", "content": "What is the capital of France? Answer in JSON."}]
        schema = {
            "type": "object",
            "properties": {"capital": {"type": "string"}},
            "required": ["capital"],
            "additionalProperties": False,
        }
        (choice,) = client.chat.completions.create(
            model="smollm2-int4",
            messages=messages,
            response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": schema}},
        ).choices
        assert json.loads(choice.message.content) == {"capital": "Paris"}
