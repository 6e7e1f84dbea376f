"""Attention and rotary embeddings."""

from collections.abc import Iterator

import numpy as np

from sweep.case import Case, codes, fed, flags, indices, node, positive, signed_weights, weights


def softmax_attention() -> Iterator[Case]:
    for queries, keys in [
        ((1, 12, 128, 64), (1, 12, 128, 64)),
        ((64, 3, 49, 32), (64, 3, 49, 32)),
        ((1, 8, 1024, 40), (1, 8, 77, 40)),
        ((1, 32, 1, 64), (1, 8, 1024, 64)),
        ((256, 4, 8, 16), (256, 4, 8, 16)),
    ]:
        yield node("Attention", fed(*queries), fed(*keys), fed(*keys))
    heads = 3 * [fed(1, 8, 256, 64)]
    yield node("Attention", *heads, is_causal=1)
    yield node("Attention", *heads, flags(256, 256))
    yield node("ai.onnx.preview.FlexAttention", *heads, opset=26)
    tokens = fed(1, 128, 384)
    yield node("ms.Attention", tokens, weights(384, 1152), weights(1152), num_heads=12)
    yield node("ms.MultiHeadAttention", tokens, tokens, tokens, num_heads=12)
    coded = (codes(1, 128, 384), signed_weights(384, 1152), weights(1152), 0.01, 0.002)
    yield node("ms.QAttention", *coded, None, np.uint8(128), np.int8(0), num_heads=12)
    for new, past in ((1, 1023), (256, 0)):
        cache = 2 * [fed(1, 4, past, 64) if past else None]
        lengths = (np.int32([new + past - 1]), np.int32(new + past))
        inputs = (fed(1, new, 1024), *2 * [fed(1, new, 256)], *cache, *lengths)
        yield node("ms.GroupQueryAttention", *inputs, num_heads=16, kv_num_heads=4, outputs=3)


def linear_attention() -> Iterator[Case]:
    inputs = (
        *3 * [weights(1, 64, 512)],
        fed(1, 8, 64, 64),
        fed(1, 64, 8, high=0),
        positive(1, 64, 8),
    )
    heads = {"q_num_heads": 8, "kv_num_heads": 8}
    yield node("LinearAttention", *inputs, outputs=2, opset=27, **heads)
    yield node("ms.LinearAttention", *inputs, outputs=2, **heads)
    gates = fed(1, 2048, 32)
    yield node("ms.LinearAttentionGate", gates, weights(32), weights(32), gates, outputs=2)


def rotations() -> Iterator[Case]:
    x, positions, table = fed(1, 16, 256, 64), indices(512, 1, 256), weights(512, 32)
    for pairs in (0, 1):
        yield node("RotaryEmbedding", x, table, table, positions, interleaved=pairs)
    yield node("ms.RotaryEmbedding", x, positions, table, table)
    axes = indices(512, 3, 1, 256)
    yield node("ms.MRotaryEmbedding", x, axes, table, table, mrope_section=[8, 12, 12])


def cases() -> Iterator[Case]:
    for part in (softmax_attention, linear_attention, rotations):
        yield from part()
