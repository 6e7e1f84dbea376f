"""The operators of ai.onnx.ml, and models exported from libraries that use them."""

import numpy as np
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator
from onward import errors

from models import real_ml
from onnx import numpy_helper
from support.container_nodes import (
    assert_same,
    compare,
    compare_model,
    feeds,
    model_of,
    run,
    strings,
)
from support.helpers import f32, floats, load, run_onnxruntime
from support.single_node import run_reference

ML = "ai.onnx.ml."
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = ["BRANCH_" + name for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
SPECIAL = f32([-np.inf, -1, -0.0, 0, 0.1, 1, np.inf, np.nan])


def reference_with_object_strings(model, inputs):
    return [y.astype(object) if y.dtype.kind == "U" else y for y in run_reference(model, inputs)]


def numbers(rng, count):
    return floats(rng, count).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("shape", [(4,), (5, 4)])
def test_features(rng, dtype, shape):
    x = rng.integers(-2, 3, shape).astype(dtype)
    compare(ML + "ArrayFeatureExtractor", [x, np.array([[3, 0], [0, 1]])])
    compare(ML + "Scaler", [x], offset=numbers(rng, 4), scale=numbers(rng, 4))
    compare(ML + "Scaler", [x], offset=[1.0], scale=[0.5])
    compare(ML + "FeatureVectorizer", [x, x, x], inputdimensions=[2, 4, 5])
    compare(ML + "OneHotEncoder", [x], cats_int64s=[2, -1, 0])
    for norm in ("MAX", "L1", "L2"):
        compare(ML + "Normalizer", [x], norm=norm)
        compare(ML + "Normalizer", [x * 0], norm=norm)


def test_binarizer_and_imputer(rng):
    compare(ML + "Binarizer", [SPECIAL[:-1]], threshold=0.1)
    x = SPECIAL.reshape(4, 2)
    compare(ML + "Imputer", [x], imputed_value_floats=[5.0, 6.0], replaced_value_float=np.nan)
    compare(ML + "Imputer", [x], imputed_value_floats=[5.0])
    compare(ML + "Imputer", [np.eye(2, dtype=np.int64)], imputed_value_int64s=[7, 8])


def test_labels():
    names, ids = strings("b", "?", "a"), np.array([[1, 5], [0, -1]])
    for x in (names, ids):
        compare(ML + "LabelEncoder", [x], version=1, classes_strings=["a", "b"])
        compare(ML + "CategoryMapper", [x], cats_strings=["a", "b"], cats_int64s=[5, 0])
    compare(ML + "LabelEncoder", [names], keys_strings=["a", "b"], values_floats=[1.0, 2.0])
    compare(
        ML + "LabelEncoder", [SPECIAL], version=4, keys_floats=[np.nan, 0.0], values_int64s=[1, 2]
    )
    compare(ML + "OneHotEncoder", [names], cats_strings=["a", "b"])
    last = run(ML + "LabelEncoder", [ids], version=4, keys_int64s=[1, 1], values_int64s=[2, 3])
    assert last[0][0, 0] == 3


def test_maps(rng):
    by_name = {"b": np.float32(2), "?": np.float32(3)}
    compare(ML + "DictVectorizer", [by_name], string_vocabulary=["b", "a", "b"])
    by_id = {3: np.float32(1.5), 0: np.float32(-2), 9: np.float32(4)}
    compare(ML + "DictVectorizer", [by_id], int64_vocabulary=[9, 1, 3])
    for to in ("TO_FLOAT", "TO_INT64", "TO_STRING"):
        compare(ML + "CastMap", [by_id], cast_to=to)
        compare(ML + "CastMap", [by_id], cast_to=to, map_form="SPARSE", max_map=5)
    compare(ML + "ZipMap", [floats(rng, 3, 2)], classlabels_strings=["b", "a"])
    compare(ML + "ZipMap", [floats(rng, 2)], classlabels_int64s=[7, 4])


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("count", [1, 2, 3])
def test_linear(rng, transform, count):
    x = floats(rng, 6, 4)
    common = {
        "coefficients": numbers(rng, 4 * count),
        "intercepts": numbers(rng, count),
        "post_transform": transform,
    }
    labels = list("abc")[: max(count, 2)]
    compare(ML + "LinearRegressor", [x], targets=count, **common)
    compare(ML + "LinearClassifier", [x], 2, classlabels_strings=labels, **common)


def test_probit():
    x = f32([[0.01], [0.3], [0.5], [0.9]])
    compare(ML + "LinearRegressor", [x], coefficients=[1.0], post_transform="PROBIT")


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("transform", TRANSFORMS[:3])
def test_svm(rng, kernel, classes, transform):
    x, vectors, contests = floats(rng, 5, 3), 11 * classes, classes * (classes - 1) // 2
    common = {"kernel_type": kernel, "kernel_params": [0.2, 0.5, 3.0], "tolerance": 1e-3}
    common |= {"post_transform": transform, "support_vectors": numbers(rng, 3 * vectors)}
    compare(
        ML + "SVMRegressor",
        [x],
        n_supports=vectors,
        coefficients=numbers(rng, vectors),
        rho=[0.1],
        one_class=int(classes == 2),
        **common,
    )
    common |= {
        "classlabels_ints": list(range(5, 5 + classes)),
        "vectors_per_class": [11] * classes,
        "coefficients": numbers(rng, vectors * (classes - 1)),
        "rho": numbers(rng, contests),
    }
    compare(ML + "SVMClassifier", [x], 2, **common)
    chances = {"prob_a": [-0.1] * contests, "prob_b": numbers(rng, contests), "tolerance": 1e-2}
    compare(ML + "SVMClassifier", [x], 2, **(common | chances))


def test_svm_without_vectors(rng):
    x = floats(rng, 5, 3)
    common = {"rho": [0.2], "kernel_params": [0.0] * 3}
    compare(ML + "SVMRegressor", [x], coefficients=numbers(rng, 3), **common)
    labels = {"classlabels_strings": list("abc")}
    compare(ML + "SVMClassifier", [x], 2, coefficients=numbers(rng, 9), **labels, **common)


def forest(rng, prefix, targets, *, trees=11, modes=MODES, lowest=-1.0):
    """Make ragged trees over three features. Each leaf votes for every one of `targets`."""
    nodes, votes = [], []

    for tree in range(trees):
        depths = [0]  # This has the depth of each node, breadth first. It grows as it is read.
        for name, depth in enumerate(depths):
            if depth == 5 or rng.random() < 0.2:
                nodes.append((tree, name, 0, "LEAF", 0.0, 0, 0, 0))
                votes.extend((tree, name, each, rng.uniform(lowest, 1) / 5) for each in targets)
            else:
                test = (rng.integers(3), rng.choice(modes), rng.choice(SPECIAL[:-1]))
                nodes.append((tree, name, *test, len(depths), len(depths) + 1, rng.integers(2)))
                depths += [depth + 1] * 2
    fields = "treeids nodeids featureids modes values truenodeids falsenodeids"
    names = ["nodes_" + field for field in (*fields.split(), "missing_value_tracks_true")]
    names += [f"{prefix}_{field}" for field in ("treeids", "nodeids", "ids", "weights")]
    columns = (*zip(*nodes, strict=True), *zip(*votes, strict=True))
    return {name: np.array(column).tolist() for name, column in zip(names, columns, strict=True)}


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("modes", [MODES, MODES[:4]])
def test_tree_regressor(rng, aggregate, targets, modes):
    trees = forest(rng, "target", range(targets), modes=modes)
    trees |= {"n_targets": targets, "base_values": numbers(rng, targets)}
    for x in (rng.choice(SPECIAL, (43, 3)), rng.choice(SPECIAL, (9, 4)).astype(np.float64)):
        compare(ML + "TreeEnsembleRegressor", [x], aggregate_function=aggregate, **trees)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("lowest", [-1.0, 0.0])
@pytest.mark.parametrize(
    ("ids", "base"), [([0], 0), ([0], 1), ([0], 2), ([1], 0), ([0, 1, 2], 0), ([0, 1, 2], 3)]
)
def test_tree_classifier(rng, transform, lowest, ids, base):
    trees = forest(rng, "class", ids, lowest=lowest, trees=5)
    trees |= {"base_values": numbers(rng, base) or None, "post_transform": transform}
    trees["classlabels_strings"] = list("abc")[: max(len(ids), 2)]
    reference, values = run_onnxruntime, SPECIAL
    if transform == "LOGISTIC" and ids == [0]:
        # ONNX's reference sends a NaN the other way at BRANCH_NEQ.
        reference, values = reference_with_object_strings, SPECIAL[:-1]
    elif transform in ("LOGISTIC", "SOFTMAX") and ids == [1]:
        reference = labelled_by_the_scores
    for x in (rng.choice(values, (20, 3)), rng.integers(-1, 2, (3, 3))):
        compare(ML + "TreeEnsembleClassifier", [x], 2, reference=reference, **trees)


def labelled_by_the_scores(model, inputs):
    """Return onnxruntime's scores, with the label of the highest.

    With two classes, its own label may be that of the lower score.
    """
    scores = run_onnxruntime(model, inputs)[1]
    return [strings("a", "b")[scores.argmax(1)], scores]


@pytest.mark.parametrize("base", [None, [0.1], [-0.1, -0.1]])
def test_a_logistic_score_is_labelled_by_its_sign(base):
    tree = {"nodes_modes": ["LEAF"], "nodes_values": [0.0], "class_weights": [0.3]}
    zeros = "treeids nodeids featureids truenodeids falsenodeids missing_value_tracks_true"
    tree |= {f"nodes_{name}": [0] for name in zeros.split()}
    tree |= {f"class_{name}": [0] for name in ("treeids", "nodeids", "ids")}
    tree |= {"classlabels_int64s": [0, 1], "post_transform": "LOGISTIC", "base_values": base}
    x = [f32([[0]])]
    compare(ML + "TreeEnsembleClassifier", x, 2, reference=run_reference, **tree)
    assert run(ML + "TreeEnsembleClassifier", x, 2, **tree)[0].tolist() == [1]


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances(rng, metric, dtype):
    a, b = floats(rng, 7, 5).astype(dtype), floats(rng, 70, 5).astype(dtype)
    compare("com.microsoft.CDist", [a, b], metric=metric)


def test_distances_between_close_points_do_not_cancel():
    a = f32([[1000, 2000]])
    (y,) = run("com.microsoft.CDist", [a, a + f32([[0, 0], [0.375, 0.5]])], metric="euclidean")
    assert y.tolist() == [[0, 0.625]]


@pytest.mark.parametrize("attributes", [{}, {"seed": 42, "positive": 0}])
def test_murmur_hash(rng, attributes):
    keys = [rng.integers(0, 1000, (2, 3)).astype(code) for code in "iIlLfd"]
    for x in (*keys, strings("", "a", "ab", "abc", "abcd", "naïve words")):
        compare("com.microsoft.MurmurHash3", [x], **attributes)


def test_two_scored_classes_are_labelled_by_the_higher(rng):
    """onnxruntime answers 0 or 1 here, whatever the labels, by the sign of the second score."""
    trees = forest(rng, "class", [0, 1], lowest=0.0)
    x = rng.choice(SPECIAL, (20, 3))
    labels, scores = run(ML + "TreeEnsembleClassifier", [x], 2, classlabels_int64s=[5, 7], **trees)
    np.testing.assert_array_equal(labels, np.array([5, 7])[scores.argmax(1)])


def test_scores_depend_on_neither_threads_nor_batch(rng):
    x = rng.choice(SPECIAL, (203, 3))
    trees = forest(rng, "target", [0, 1], trees=1200) | {"n_targets": 2}
    model = model_of(ML + "TreeEnsembleRegressor", [x], shaped=False, **trees)
    expected = load(model, intra_op_num_threads=1).run(None, feeds([x]))[0]
    session = load(model, intra_op_num_threads=3)
    np.testing.assert_array_equal(session.run(None, feeds([x]))[0], expected)
    np.testing.assert_array_equal(session.run(None, feeds([x[0]]))[0], expected[:1])


def chain(length, dtype=np.float32, **changes):
    """Make one TreeEnsemble tree, whose branch i sends x <= i to leaf i."""
    return {
        "version": 5,
        "n_targets": 2,
        "tree_roots": [0],
        "nodes_featureids": [0] * length,
        "nodes_modes": numpy_helper.from_array(np.zeros(length, np.uint8)),
        "nodes_splits": numpy_helper.from_array(np.arange(length, dtype=dtype)),
        "nodes_truenodeids": list(range(length)),
        "nodes_trueleafs": [1] * length,
        "nodes_falsenodeids": list(range(1, length + 1)),
        "nodes_falseleafs": [0] * (length - 1) + [1],
        "leaf_targetids": [1] * (length + 1),
        "leaf_weights": numpy_helper.from_array(np.arange(length + 1, dtype=dtype)),
    } | changes


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tree_ensemble(dtype):
    tree = chain(
        3,
        dtype,
        nodes_modes=numpy_helper.from_array(np.array([6, 1, 6], np.uint8)),
        membership_values=numpy_helper.from_array(np.array([4, -1, np.nan, 2, np.nan], dtype)),
    )
    op, x = ML + "TreeEnsemble", np.arange(-2, 8, dtype=dtype).reshape(-1, 1)
    compare(op, [x], **tree)
    scores = ReferenceEvaluator(model_of(op, [x], **tree)).run(None, feeds([x]))[0]
    assert_same(run(op, [x], **tree), [scores])
    # These are the codes in ONNX's text. onnxruntime has the two the other way round.
    powers = np.exp(scores)
    assert_same(run(op, [x], post_transform=1, **tree), [powers / powers.sum(1, keepdims=True)])
    assert_same(run(op, [x], post_transform=2, **tree), [powers / (1 + powers)])


def test_empty_batch(rng):
    x = np.empty((0, 3), np.float32)
    trees = forest(rng, "class", [0, 1, 2]) | {"post_transform": "SOFTMAX"}
    labels, scores = run(
        ML + "TreeEnsembleClassifier", [x], 2, classlabels_int64s=[1, 2, 3], **trees
    )
    assert (labels.shape, scores.shape) == ((0,), (0, 3))
    assert run(ML + "ZipMap", [x], classlabels_int64s=[1, 2, 3]) == [[]]


def test_half_precision_trees():
    y = run(ML + "TreeEnsemble", [np.array([[1.5]], np.float16)], **chain(3, np.float16))
    assert_same(y, [np.array([[0, 2]], np.float16)])


def test_deep_tree():
    assert run(ML + "TreeEnsemble", [f32([[99_998.5]])], **chain(100_000))[0][0, 1] == 99_999


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_falsenodeids": [1, 0], "nodes_falseleafs": [0, 0]}, "leads back"),
        ({"nodes_falsenodeids": [2, 2]}, "a node's index"),
        ({"nodes_truenodeids": [0, 3]}, "a leaf's index"),
        ({"nodes_featureids": [0, -1]}, "feature"),
        ({"nodes_featureids": [0]}, "2 entries"),
        ({"leaf_targetids": [0, 2, 0]}, "target"),
        ({"tree_roots": [2]}, "root"),
        ({"post_transform": 5}, "post_transform"),
        ({"nodes_modes": numpy_helper.from_array(np.array([6, 0], np.uint8))}, "membership"),
    ],
)
def test_bad_trees(change, message):
    with pytest.raises(errors.InvalidGraph, match=message):
        run(ML + "TreeEnsemble", [f32([[0]])], **chain(2, **change))


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        ("TreeEnsemble", chain(1, nodes_featureids=[1]), "at least 2 features"),
        ("Scaler", {"offset": [1.0, 2.0], "scale": [1.0, 2.0]}, "(?i)reshape"),
        ("SVMRegressor", {"coefficients": [1.0, 2.0], "rho": [0.0]}, "2 features"),
        ("OneHotEncoder", {"cats_int64s": [1], "zeros": 0}, "no known category"),
        ("ZipMap", {"classlabels_int64s": [1, 2]}, "2 labels"),
    ],
)
def test_bad_input(op, attributes, message):
    with pytest.raises(errors.InvalidArgument, match=message):
        run(ML + op, [f32([[0], [0]])], shaped=False, **attributes)


def run_onnxruntime_alone(path, inputs):
    """On a tie, a label depends on the order of the sums, which onnxruntime's threads change."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, inputs)


@pytest.mark.full
def test_scikit_learn_benchmarks():
    for path, inputs in real_ml.cases().values():
        compare_model(path, inputs, reference=run_onnxruntime_alone)


@pytest.mark.full
@pytest.mark.parametrize("classes", [2, 3])
def test_scikit_learn_pipelines(classes):
    from skl2onnx import to_onnx
    from sklearn import ensemble, impute, linear_model, pipeline, preprocessing, svm

    x, y = real_ml.table(300, 0, classes)
    x[::7, 2] = np.nan
    for estimator in (
        ensemble.GradientBoostingClassifier(n_estimators=10, random_state=0),
        ensemble.ExtraTreesRegressor(10, random_state=0),
        linear_model.LogisticRegression(),
        svm.SVC(),
        svm.SVR(),
    ):
        steps = pipeline.make_pipeline(
            impute.SimpleImputer(), preprocessing.StandardScaler(), estimator
        )
        compare_model(to_onnx(steps.fit(x, y), x[:1]), {"X": x}, 1e-4)


@pytest.mark.full
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("classes", [None, 2, 3])
def test_boosted_trees(library, classes):
    import lightgbm
    import onnxmltools
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    x, y = real_ml.table(1000, 0, classes or 5)
    x[::7, 2] = np.nan
    x[:, 5] = (7 * y + np.arange(len(y)) % 9) % 20
    if library == "xgboost":
        kind = xgboost.XGBClassifier if classes else xgboost.XGBRegressor
        trained = kind(n_estimators=20, n_jobs=1).fit(x, y)
    else:
        kind = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
        trained = kind(n_estimators=20, n_jobs=1, verbose=-1).fit(x, y, categorical_feature=[5])
    convert = getattr(onnxmltools, "convert_" + library)
    model = convert(trained, initial_types=[("X", FloatTensorType([None, x.shape[1]]))])
    compare_model(model, {"X": x})
    predicted = load(model).run(None, {"X": x})[0].ravel()
    np.testing.assert_allclose(predicted, trained.predict(x), atol=1e-4)
