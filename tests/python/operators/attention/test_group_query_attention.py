"""GroupQueryAttention and its key-value cache, against onnxruntime."""

import numpy as np
import onward
import pytest

from operators.attention.test_rotary_embedding import angles
from support.helpers import (
    LEVELS,
    assert_close,
    floats,
    launched,
    load,
    one_node,
    run_onnxruntime,
)

FORMS = {
    "plain": {},
    "packed": {},
    "rotary": {"do_rotary": 1},
    "interleaved": {"do_rotary": 1, "rotary_interleaved": 1},
    "window": {"local_window_size": 3},
    "softcap": {"softcap": 2.0, "scale": 0.5},
    "smooth": {"smooth_softmax": 1},
    "sinks": {},
    "bias": {},
}


def group_query_attention(rng, form, batch, length, past, totals):
    q, k, v = (floats(rng, batch, length, heads * 16) for heads in (6, 2, 2))
    inputs = [np.concatenate([q, k, v], -1), None, None] if form == "packed" else [q, k, v]
    inputs += [None if past is None else floats(rng, batch, 2, past, 16) for _ in range(2)]
    inputs += [np.int32(totals) - 1, np.array(max(totals), np.int32)]
    inputs += angles(rng, 8) if "do_rotary" in FORMS[form] else [None, None]
    inputs += [None, floats(rng, batch, 1, length, max(totals)) if form == "bias" else None]
    inputs += [floats(rng, 6) if form == "sinks" else None]
    return one_node("GroupQueryAttention", inputs, 3, num_heads=6, kv_num_heads=2, **FORMS[form])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("batch", "length", "past", "totals"),
    [
        (2, 9, None, [9, 9]),
        (2, 9, 0, [9, 4]),
        (1, 5, 7, [12]),
        (3, 1, 20, [21, 6, 1]),
        (2, 1, 30, [8, 11]),
    ],
    ids=["no past", "padded prompts", "a later chunk", "unequal rows", "room to spare"],
)
def test_group_query_attention(form, batch, length, past, totals, rng):
    model, fed = group_query_attention(rng, form, batch, length, past, totals)

    def meant(outputs):
        y, *caches = outputs
        assert caches[0].shape == (batch, 2, max(past or 0, *totals), 16)
        rows = [y[i, :total] for i, total in enumerate(totals)]
        return rows + [cache[i, :, :total] for cache in caches for i, total in enumerate(totals)]

    expected = meant(run_onnxruntime(model, fed))
    for level in LEVELS:
        assert_close(meant(load(model, level).run(None, fed)), expected)
    assert "CausalAttention" in launched(load(model), fed)


@pytest.mark.parametrize("last", [-5, 9, 2**31 - 1])
def test_lengths_beyond_the_cache_are_refused(last, rng):
    model, fed = group_query_attention(rng, "plain", 1, 1, 4, [5])
    with pytest.raises(onward.errors.InvalidArgument, match="do not fit a cache of 5"):
        load(model).run(None, fed | {"x5": np.int32([last])})


@pytest.mark.parametrize("capacity", [4, 7])
def test_a_windowed_cache_slides_as_onnxruntimes(capacity, rng):
    caches, total = [np.zeros((1, 2, capacity, 16), np.float32)] * 2, 0
    for length in (3, 1, 1, 9, 1, 1, 2, 1, 1):
        total += length
        inputs = [*(floats(rng, 1, length, heads * 16) for heads in (6, 2, 2)), *caches]
        inputs += [np.int32([total - 1]), np.array(total, np.int32)]
        settings = {"num_heads": 6, "kv_num_heads": 2, "local_window_size": 4}
        model, feeds = one_node(
            "GroupQueryAttention", inputs, 3, sliding_window_cache=1, **settings
        )
        y, *caches = load(model).run(None, feeds)
        expected, *theirs = run_onnxruntime(model, feeds)
        step = capacity - 3
        held = total - -(-max(total - capacity, 0) // step) * step
        assert caches[0].shape == theirs[0].shape
        assert_close(
            [y, *(x[:, :, :held] for x in caches)], [expected, *(x[:, :, :held] for x in theirs)]
        )
    feeds |= {name: feeds[name][:, :, :2] for name in ("x3", "x4")}
    with pytest.raises(onward.errors.InvalidArgument):
        load(model).run(None, feeds)
