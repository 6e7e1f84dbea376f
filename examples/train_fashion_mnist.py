"""Trains a small CNN from nothing: python train_fashion_mnist.py [FOLDER]

It needs the `onnx` package, to write the model, and Zalando's Fashion-MNIST files, which
`apt-get install dataset-fashion-mnist` puts in the default folder.
"""

import gzip
import sys
from pathlib import Path

import numpy as np
import onward
from onward import training

import onnx

FOLDER = "/usr/share/datasets/fashion-mnist"
EPOCHS = 2
BATCH = 100

NETWORK = """
<ir_version: 8, opset_import: ["" : 17]>
cnn (float[batch, 1, 28, 28] images) => (float[batch, 10] logits) {
    c1 = Conv<pads = [1, 1, 1, 1]>(images, conv1)
    n1 = BatchNormalization(c1, scale1, shift1, mean1, variance1)
    r1 = Relu(n1)
    p1 = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r1)
    c2 = Conv<pads = [1, 1, 1, 1]>(p1, conv2)
    n2 = BatchNormalization(c2, scale2, shift2, mean2, variance2)
    r2 = Relu(n2)
    p2 = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r2)
    flat = Flatten(p2)
    d1 = Gemm<transB = 1>(flat, dense1, bias1)
    r3 = Relu(d1)
    kept = Dropout(r3, ratio)
    logits = Gemm<transB = 1>(kept, dense2, bias2)
}"""


def untrained_model(rng: np.random.Generator) -> onnx.ModelProto:
    shapes = {
        "conv1": (32, 1, 3, 3),
        "conv2": (64, 32, 3, 3),
        "dense1": (128, 3136),
        "dense2": (10, 128),
    }
    weights = {k: rng.uniform(-1, 1, s) / np.sqrt(np.prod(s[1:])) for k, s in shapes.items()}
    for i, channels in ((1, 32), (2, 64)):
        weights |= dict.fromkeys((f"scale{i}", f"variance{i}"), np.ones(channels))
        weights |= dict.fromkeys((f"shift{i}", f"mean{i}"), np.zeros(channels))
    weights |= {"bias1": np.zeros(128), "bias2": np.zeros(10), "ratio": np.array(0.1)}
    model = onnx.parser.parse_model(NETWORK)
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype("f"), name))
    return model


def read(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    def numbers(kind: str, header: int) -> np.ndarray:
        contents = gzip.decompress((folder / f"{part}-{kind}-ubyte.gz").read_bytes())
        return np.frombuffer(contents, np.uint8, offset=header)

    images = numbers("images-idx3", 16).reshape(-1, 1, 28, 28)
    return images / np.float32(255), numbers("labels-idx1", 8)


def main() -> None:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else FOLDER)
    if not folder.is_dir():
        sys.exit(f"There is no folder {folder}. Install dataset-fashion-mnist, or name another.")
    (images, labels), (test_images, test_labels) = read(folder, "train"), read(folder, "t10k")
    onward.set_seed(0)
    rng = np.random.default_rng(0)
    trainer = training.Trainer(
        untrained_model(rng),
        loss="cross_entropy",
        optimizer=training.AdamW(lr=3e-3, weight_decay=0.01),
        schedule=training.CosineSchedule(EPOCHS * len(images) // BATCH, warmup=0.05),
    )
    for epoch in range(1, EPOCHS + 1):
        batches = rng.permutation(len(images)).reshape(-1, BATCH)
        losses = [trainer.train_step({"images": images[i], "labels": labels[i]}) for i in batches]
        logits = [trainer.predict({"images": part})["logits"] for part in np.split(test_images, 50)]
        accuracy = np.mean(np.concatenate(logits).argmax(axis=1) == test_labels)
        print(
            f"Epoch {epoch}: loss {np.mean(losses):.3f}, test accuracy {accuracy:.2%}", flush=True
        )
    trainer.export("fashion-mnist.onnx")
    print("Wrote fashion-mnist.onnx")


if __name__ == "__main__":
    main()
