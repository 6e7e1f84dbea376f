"""Choosing tokens, on models whose next logits are a row of a table."""

import itertools
import math

import numpy as np
import onward
import pytest
from onward import genai

from support import small_language_models as small
from support.small_language_models import engine, run


def model_of(folder, table, eos=()):
    return genai.Model(small.bigram(folder, table, eos_token_id=list(eos)))


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"),
    [(1, 0, 0), (0.6, 0, 1), (2, 12, 0), (1, 0, 0.8), (3, 0, 0.9), (0.8, 20, 0.7), (1, 500, 0)],
)
def test_the_samplers_distribution(temperature, top_k, top_p, tmp_path, rng):
    logits = rng.standard_normal(100).astype(np.float32)
    logits[rng.integers(100)] = -np.inf
    order = np.argsort(-logits)[: top_k or None]
    shares = softmax(logits[order].astype(float) / temperature)
    kept = np.searchsorted(np.cumsum(shares), top_p) + 1 if 0 < top_p < 1 else len(order)
    expected = np.zeros(100)
    expected[order[:kept]] = shares[:kept] / shares[:kept].sum()

    search = {"do_sample": True, "temperature": temperature, "top_k": top_k, "top_p": top_p}
    search |= {
        "num_return_sequences": 1000,
        "max_new_tokens": 30,
        "random_seed": int(rng.integers(2**31)),
    }
    drawn = np.array(run(engine(model_of(tmp_path, [logits] * 100), **search), [[0]]))[:, 1:]
    counts, expected = np.bincount(drawn.ravel(), minlength=100), expected * drawn.size
    assert not counts[expected == 0].any()
    # This is Pearson's statistic, which Wilson and Hilferty's cube root makes normal.
    common = expected > 20
    degrees = common.sum()
    statistic = ((counts - expected)[common] ** 2 / expected[common]).sum()
    assert ((statistic / degrees) ** (1 / 3) - 1 + 2 / (9 * degrees)) / math.sqrt(
        2 / (9 * degrees)
    ) < 5


def test_seeds(tmp_path):
    model = model_of(tmp_path, np.zeros((50, 50)))

    def draw(**search):
        return run(engine(model, do_sample=True, max_length=20, **search), [[0]])

    assert draw(random_seed=1) == draw(random_seed=1) != draw(random_seed=2)
    assert draw() != draw()
    assert draw(temperature=0) == draw(top_k=1) == [[0] * 20]
    onward.set_seed(3)
    first = draw()
    onward.set_seed(3)
    assert draw() == first


def test_penalties_and_lengths(tmp_path):
    model = model_of(tmp_path, [[4, 3, -1, -1.5, -9]] * 5, eos=[3, 4])

    def after(tokens, **search):
        return run(engine(model, **{"max_new_tokens": 5} | search), [tokens])[0][len(tokens) :]

    assert after([2]) == [0] * 5
    assert after([2], max_length=3) == [0, 0]
    assert after([2], max_new_tokens=0) == []
    assert after([0, 0], repetition_penalty=1.5) == [1, 0, 0, 0, 0]
    assert after([2], no_repeat_ngram_size=1) == [0, 1]
    assert after([2], no_repeat_ngram_size=2) == [0, 0, 1, 0, 2]
    assert after([2], no_repeat_ngram_size=1, min_length=3) == [0, 1]
    with pytest.raises(onward.errors.Fail, match="each is banned"):
        after([2], no_repeat_ngram_size=1, min_new_tokens=3)


def test_each_eos_ends_its_own_row(tmp_path):
    generator = engine(model_of(tmp_path, np.roll(np.eye(8), 1, 1), eos=[3, 7]))
    assert run(generator, [[1], [4]]) == [[1, 2], [4, 5, 6]]
    assert generator.next_tokens() == [3, 7]  # The first EOS is also the padding.


def test_forced_first_and_last_tokens(tmp_path):
    folder = small.bigram(tmp_path, np.eye(5), forced_bos_token_id=3, forced_eos_token_id=4)
    assert run(engine(genai.Model(folder), max_length=5), [[0]]) == [[0, 3, 3, 3, 4]]


@pytest.mark.parametrize("penalty", [0, 1, 2, -1])
def test_enough_beams_find_the_best_sequences(penalty, tmp_path, rng):
    table = rng.standard_normal((4, 4))
    logs = np.log(softmax(table))
    endings = [[*x, 0] for n in range(3) for x in itertools.product((1, 2, 3), repeat=n)]
    endings += map(list, itertools.product((1, 2, 3), repeat=3))
    endings.sort(key=lambda x: -logs[[1, *x[:-1]], x].sum() / len(x) ** penalty)
    search = {
        "num_beams": 40,
        "num_return_sequences": 5,
        "max_new_tokens": 3,
        "length_penalty": penalty,
    }
    found = run(engine(model_of(tmp_path, table, eos=[0]), **search), [[1]])

    def score(sequence):
        x = sequence[1:] + [0] * (len(sequence) < 4)
        return logs[[1, *x[:-1]], x].sum() / len(x) ** penalty

    best = [score([1, *(token for token in x if token)]) for x in endings[:5]]
    assert list(map(score, found)) == pytest.approx(best, abs=1e-5)


def test_nan_is_an_error(tmp_path):
    model = model_of(tmp_path, np.full((3, 3), np.nan))
    for search in ({}, {"do_sample": True}, {"num_beams": 2}):
        with pytest.raises(onward.errors.Fail, match="NaN"):
            run(engine(model, **search), [[0]])
