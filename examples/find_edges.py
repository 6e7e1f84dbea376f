"""Finds the outline of a disc, with a two-node model that needs no download."""

import time

import numpy as np
import onward as ort


def message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """Encode a protobuf message from field numbers and values.

    All numbers and lengths must be below 128.
    """
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += bytes([number << 3, value])
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += bytes([number << 3 | 2, len(data)]) + data
    return encoded


def edge_model() -> bytes:
    """Return the bytes of an ONNX file that computes edges = Relu(Conv(image, laplacian))."""
    laplacian = np.array([0, -1, 0, -1, 4, -1, 0, -1, 0], "<f4").tobytes()
    floats = message((1, message((1, 1))))
    graph = message(
        (1, message((1, "image"), (1, "w"), (2, "c"), (4, "Conv"))),
        (1, message((1, "c"), (2, "edges"), (4, "Relu"))),
        (5, message((1, 1), (1, 1), (1, 3), (1, 3), (2, 1), (8, "w"), (9, laplacian))),
        (11, message((1, "image"), (2, floats))),
        (12, message((1, "edges"))),
    )
    return message((1, 8), (7, graph), (8, message((2, 17))))


def main() -> None:
    rows, columns = np.ogrid[-7:8, -14:15]
    image = (rows**2 + (columns / 2) ** 2 < 36).astype(np.float32)
    session = ort.InferenceSession(edge_model())
    start = time.perf_counter()
    (edges,) = session.run(None, {"image": image[None, None]})
    elapsed = time.perf_counter() - start
    for before, after in zip(image[1:-1, 1:-1], edges[0, 0], strict=True):
        print("".join("#" if pixel else " " for pixel in [*before, 0, 0, 0, *after]))
    print(f"\nFound the disc's outline in {elapsed * 1000:.2f} ms.")


if __name__ == "__main__":
    main()
