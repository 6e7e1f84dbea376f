"""The operators of classical models, and those of text."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from onnx import numpy_helper
from sweep.case import Case, fed, indices, node

ML = "ai.onnx.ml."
TABLE = fed(5000, 30)
WORDS = indices(1000, 5000, dtype=str)
VOCABULARY = [f"w{i}" for i in range(800)]
TREES, BRANCHES = 50, 63


def numbers(count: int) -> list[float]:
    return np.random.default_rng(count).uniform(-1, 1, count).tolist()


def features() -> Iterator[Case]:
    yield node(ML + "ArrayFeatureExtractor", TABLE, [1, 5, 7, 8, 20, 21])
    yield node(ML + "Binarizer", TABLE, threshold=0.5)
    yield node(ML + "FeatureVectorizer", TABLE, TABLE, inputdimensions=[30, 30])
    yield node(ML + "Imputer", TABLE, imputed_value_floats=numbers(30), replaced_value_float=np.nan)
    yield from (node(ML + "Normalizer", TABLE, norm=norm) for norm in ("L1", "L2", "MAX"))
    yield node(ML + "Scaler", TABLE, offset=numbers(30), scale=numbers(30))
    ids = list(range(800))
    yield node(ML + "CategoryMapper", WORDS, cats_strings=VOCABULARY, cats_int64s=ids)
    yield node(ML + "LabelEncoder", WORDS, keys_strings=VOCABULARY, values_int64s=ids)
    yield node(
        ML + "LabelEncoder", indices(1000, 50000), keys_int64s=ids, values_floats=numbers(800)
    )
    yield node(ML + "OneHotEncoder", indices(40, 5000), cats_int64s=ids[:40])
    yield node(ML + "OneHotEncoder", indices(40, 5000, dtype=str), cats_strings=VOCABULARY[:40])
    yield node(ML + "ZipMap", fed(1000, 3), classlabels_int64s=[0, 1, 2], tolerance=None)


def listed_trees(prefix: str) -> dict[str, Any]:
    """Return the attributes of full binary trees, in which a node's children follow from its id."""
    tree, id_ = np.divmod(np.arange(TREES * (2 * BRANCHES + 1)), 2 * BRANCHES + 1)
    is_leaf = id_ >= BRANCHES
    lists = {
        "nodes_treeids": tree,
        "nodes_nodeids": id_,
        "nodes_featureids": (7 * tree + id_) % 30,
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_values": np.array(numbers(len(tree))),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * id_ + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * id_ + 2),
        f"{prefix}_treeids": tree[is_leaf],
        f"{prefix}_nodeids": id_[is_leaf],
        f"{prefix}_ids": tree[is_leaf] % 3,
        f"{prefix}_weights": np.array(numbers(int(is_leaf.sum()))),
    }
    return {name: each.tolist() for name, each in lists.items()}


def numbered_trees() -> dict[str, Any]:
    """Return such trees as TreeEnsemble has them, with the leaves numbered apart."""
    tree, id_ = np.divmod(np.arange(TREES * BRANCHES), BRANCHES)
    attributes = {
        "tree_roots": list(range(0, len(tree), BRANCHES)),
        "nodes_featureids": ((7 * tree + id_) % 30).tolist(),
        "nodes_modes": numpy_helper.from_array(np.zeros(len(tree), np.uint8)),
        "nodes_splits": numpy_helper.from_array(np.float32(numbers(len(tree)))),
        "leaf_targetids": TREES * (BRANCHES + 1) * [0],
        "leaf_weights": numpy_helper.from_array(np.float32(numbers(TREES * (BRANCHES + 1)))),
    }
    for side, child in (("true", 2 * id_ + 1), ("false", 2 * id_ + 2)):
        is_leaf = child >= BRANCHES
        targets = tree * BRANCHES + np.where(is_leaf, tree + child - BRANCHES, child)
        attributes[f"nodes_{side}nodeids"] = targets.tolist()
        attributes[f"nodes_{side}leafs"] = is_leaf.astype(int).tolist()
    return attributes


def models() -> Iterator[Case]:
    labels = [0, 1, 2]
    linear = {"coefficients": numbers(90), "intercepts": numbers(3)}
    softmax = {"post_transform": "SOFTMAX", "outputs": 2}
    yield node(ML + "LinearClassifier", TABLE, classlabels_ints=labels, **linear, **softmax)
    yield node(ML + "LinearRegressor", TABLE, targets=3, **linear)
    rows = fed(500, 30)
    kernel = {
        "kernel_type": "RBF",
        "kernel_params": [0.03, 0.0, 3.0],
        "support_vectors": numbers(9000),
    }
    yield node(
        ML + "SVMRegressor", rows, n_supports=300, coefficients=numbers(300), rho=[0.1], **kernel
    )
    classes = {"classlabels_ints": labels, "vectors_per_class": 3 * [100], "rho": numbers(3)}
    yield node(
        ML + "SVMClassifier", rows, coefficients=numbers(600), outputs=2, **classes, **kernel
    )
    yield node(ML + "TreeEnsembleRegressor", rows, n_targets=3, **listed_trees("target"))
    trees = listed_trees("class")
    yield node(ML + "TreeEnsembleClassifier", rows, classlabels_int64s=labels, **trees, **softmax)
    yield node(ML + "TreeEnsemble", rows, n_targets=1, **numbered_trees())


def text() -> Iterator[Case]:
    yield node("StringConcat", WORDS, WORDS)
    yield node("StringSplit", WORDS, delimiter="1", outputs=2)
    yield node("StringNormalizer", WORDS, case_change_action="UPPER", locale="C.UTF-8")
    yield node("RegexFullMatch", WORDS, pattern="w[0-9]*[05]")
    yield node("Equal", WORDS, WORDS)
    yield node("ms.MurmurHash3", indices(9999, 50000, dtype=np.int32), positive=0)
    settings = {"mark": 0, "mincharnum": 1, "pad_value": "#", "tokenexp": "[a-z0-9]+"}
    yield node("ms.Tokenizer", WORDS, **settings)
    yield node(
        "TfIdfVectorizer",
        indices(1000, 50, 100, dtype=str),
        pool_strings=VOCABULARY,
        ngram_counts=[0, 400],
        ngram_indexes=list(range(600)),
        min_gram_length=1,
        max_gram_length=2,
        max_skip_count=0,
        mode="TF",
    )


def cases() -> Iterator[Case]:
    for part in (features, models, text):
        yield from part()
