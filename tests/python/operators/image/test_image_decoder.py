"""ImageDecoder, against Pillow."""

import io

import numpy as np
import pytest
from onward import errors

from support.container_nodes import run


def decode(file, **attributes):
    return run("ImageDecoder", [np.frombuffer(file, np.uint8)], **attributes)[0]


def test_netpbm_as_text():
    assert decode(b"P1 # bits\n2 1\n01")[..., 0].tolist() == [[255, 0]]
    assert decode(b"P3 1 1 15 0 5 15", pixel_format="BGR").tolist() == [[[255, 85, 0]]]


@pytest.mark.parametrize("file", [b"", b"GIF89a", b"BM", b"P6 2 2 255 short", b"RIFF"])
def test_what_cannot_be_decoded_is_empty(file):
    assert decode(file).shape == (0, 0, 3)
    assert decode(file, pixel_format="Grayscale").shape == (0, 0, 1)


def test_huge_image_is_refused():
    with pytest.raises(errors.InvalidArgument, match="pixels"):
        decode(b"P6 999999999 999999999 255 ")


@pytest.mark.full
@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        (kind, mode)
        for kind, modes in {
            "BMP": "1 L P RGB RGBA",
            "JPEG": "L RGB",
            "JPEG2000": "L RGB RGBA",
            "PNG": "1 L LA P RGB RGBA",
            "PPM": "1 L RGB",
            "TIFF": "1 L P RGB",
            "WEBP": "RGB RGBA",
        }.items()
        for mode in modes.split()
    ],
)
def test_formats(rng, kind, mode):
    from PIL import Image

    stream = io.BytesIO()
    Image.fromarray(rng.integers(256, size=(21, 13, 4), dtype=np.uint8)).convert("RGB").convert(
        mode
    ).save(stream, kind)
    file = stream.getvalue()
    image = Image.open(stream)
    np.testing.assert_array_equal(decode(file), image.convert("RGB"))
    np.testing.assert_array_equal(
        decode(file, pixel_format="Grayscale")[..., 0], image.convert("L")
    )
    for length in rng.integers(len(file) // 2, size=5):
        assert decode(file[:length]).shape == (0, 0, 3)
