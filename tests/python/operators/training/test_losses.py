"""The loss operators that ONNX's node tests leave out."""

import numpy as np

from support.helpers import (
    assert_close,
    floats,
    load,
    one_node,
)


def test_the_losses_of_onnxruntimes_training_package(rng):
    """The reference is the standard's loss, which has the classes first and a weight for each."""
    logits, labels, table = floats(rng, 5, 3), rng.integers(0, 3, 5), np.float32([1, 2, 4])

    def run(op, inputs, domain=""):
        model, fed = one_node(op, inputs, 2, domain=domain)
        return load(model).run(None, fed)

    assert_close(
        run("SparseSoftmaxCrossEntropy", [logits, labels, table[labels]]),
        run("SoftmaxCrossEntropyLoss", [logits, labels, table]),
    )
    assert_close(
        run("SoftmaxCrossEntropy", [logits, np.eye(3, dtype="f")[labels]], "com.microsoft"),
        run("SoftmaxCrossEntropyLoss", [logits, labels]),
    )
