"""Turning pictures into an image model's input."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from onward import _core, _extras
from onward.errors import InvalidArgument

if TYPE_CHECKING:
    from PIL.Image import Image

Picture = str | Path | bytes
"""A picture is a file's path, or its contents."""

IMAGE_SUFFIXES = {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg"}
IMAGE_SUFFIXES |= {".jpg", ".jxl", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")
"""These are in the order of Pillow's numbers for them."""
IMAGENET = "ImageNet's preparation"
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_IMAGENET_SIZE, _IMAGENET_CROP = 224, 0.875
_KEEPS_ASPECT = re.compile("CLIP|Bit|MobileNet|MobileViT")
"""With these processors of transformers, a size that is one number is that of the shorter side."""


def _in_8_bits(image: "Image") -> "Image":
    """Return it as a viewer shows it: upright, on white, and with its whole range of brightness."""
    import PIL.Image
    import PIL.ImageOps

    PIL.ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I") or image.mode == "F":
        if not image.mode.startswith("I;16"):
            raise ValueError("its pixels have 32 bits, and no range")
        return PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if not image.has_transparency_data:
        return image
    return PIL.Image.alpha_composite(
        PIL.Image.new("RGBA", image.size, "white"), image.convert("RGBA")
    )


@contextmanager
def opened(picture: Picture, least: int) -> Iterator["Image"]:
    """Decode a picture. A large JPEG is decoded in less time, to sides of at least `least`."""
    _extras.require("train", "PIL")
    import PIL.Image

    name = "the picture" if isinstance(picture, bytes) else f"'{picture}'"
    try:
        with PIL.Image.open(
            io.BytesIO(picture) if isinstance(picture, bytes) else picture
        ) as image:
            image.draft(None, (least, least))
            image.load()
            yield _in_8_bits(image)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InvalidArgument(f"cannot read {name}: {error.strerror}") from None
    except (OSError, ValueError, SyntaxError, EOFError, PIL.Image.DecompressionBombError) as error:
        reason = "its format is unknown" if isinstance(error, PIL.UnidentifiedImageError) else error
        raise InvalidArgument(
            f"cannot read {name} as an image: {reason}; save it as JPEG or PNG, or remove it"
        ) from None


def _pair(size: Any) -> tuple[int, int]:
    return (size["height"], size["width"]) if isinstance(size, dict) else (size, size)


def _three(numbers: Any) -> tuple[float, ...]:
    return tuple(numbers) if isinstance(numbers, list | tuple) else (numbers,)


@dataclass(frozen=True)
class ImagePreparation:
    kind: ClassVar = "image"

    origin: str
    size: Sequence[int]
    """The picture is resized to this height and width, or so that it just covers them."""
    keeps_aspect: bool
    crop: Sequence[int]
    """Its middle is then cut out, with this height and width."""
    filter: str = "bilinear"
    scale: float = 1 / 255
    mean: Sequence[float] = _IMAGENET_MEAN
    std: Sequence[float] = _IMAGENET_STD
    channels: str = "RGB"
    channels_last: bool = False

    @classmethod
    def of(
        cls, port: "_core.Port", processor: dict[str, Any], config: dict[str, Any]
    ) -> "ImagePreparation":
        """Follow transformers' image `processor`, or timm's `config`, or else ImageNet's custom."""
        sizes = [x if isinstance(x, int) and x > 0 else None for x in port["shape"] or []]
        is_last = len(sizes) == 4 and sizes[1] not in (1, 3) and sizes[3] in (1, 3)
        if len(sizes) != 4 or not (is_last or sizes[1] in (1, 3, None)):
            raise InvalidArgument(
                f"expected a model that takes images, but its input '{port['name']}' has the shape "
                f"{port['shape']}"
            )
        channels, *sides = [sizes[3], *sizes[1:3]] if is_last else sizes[1:]
        try:
            own = cls._of_files(processor, config) or cls._of_imagenet(
                sides, channels, port["dtype"]
            )
        except (KeyError, TypeError, IndexError, ValueError, ZeroDivisionError) as error:
            raise InvalidArgument(
                f"cannot follow the image preparation in the model's folder ({error!r}); move the "
                "model's file elsewhere, for ImageNet's"
            ) from None
        if any(fixed not in (None, made) for fixed, made in zip(sides, own.crop, strict=True)):
            raise InvalidArgument(
                f"the image preparation in the model's folder makes {own.crop[0]}x{own.crop[1]} "
                f"pixels, but the model takes {sides[0]}x{sides[1]}; mend it, or move the model"
            )
        return replace(own, channels="L" if channels == 1 else own.channels, channels_last=is_last)

    @classmethod
    def _of_imagenet(
        cls, sides: list[int | None], channels: int | None, dtype: str
    ) -> "ImagePreparation":
        crop = [side or _IMAGENET_SIZE for side in sides]
        # A tiny image, such as a digit, has no margin to lose.
        size = [round(side / _IMAGENET_CROP) if side > 64 else side for side in crop]
        own = cls(IMAGENET, size, True, crop)
        if dtype == "uint8":
            return replace(own, scale=1, mean=[0], std=[1])
        return replace(own, mean=[0.449], std=[0.226]) if channels == 1 else own

    @classmethod
    def _of_files(cls, given: dict[str, Any], config: dict[str, Any]) -> "ImagePreparation | None":
        origin = "the model's own preparation"
        if timm := config.get("pretrained_cfg"):
            crop = timm["input_size"][1:]
            size = [int(side / timm.get("crop_pct", _IMAGENET_CROP)) for side in crop]
            keeps_aspect = timm.get("crop_mode") != "squash"
            method = _FILTERS[_FILTERS.index(timm["interpolation"])]
            return cls(origin, size, keeps_aspect, crop, method, mean=timm["mean"], std=timm["std"])
        if "size" not in given:
            return None
        processor = f"{given.get('image_processor_type')} {given.get('feature_extractor_type')}"
        shorter = given["size"].get("shortest_edge") if isinstance(given["size"], dict) else None
        size = crop = list(_pair(shorter or given["size"]))
        keeps_aspect = shorter is not None or (
            isinstance(given["size"], int) and bool(_KEEPS_ASPECT.search(processor))
        )
        if given.get("crop_pct"):
            # ConvNeXt's processor crops only what is smaller than this.
            keeps_aspect = crop[0] < 384
            size = [int(side / given["crop_pct"]) for side in crop] if keeps_aspect else crop
        elif given.get("do_center_crop") and given.get("crop_size"):
            crop = list(_pair(given["crop_size"]))
        normalizes = given.get("do_normalize", "image_mean" in given)
        return cls(
            origin,
            size,
            keeps_aspect,
            crop,
            _FILTERS[given.get("resample", 2)],
            given.get("rescale_factor", 1 / 255) if given.get("do_rescale", True) else 1,
            _three(given.get("image_mean", 0.5) if normalizes else 0),
            _three(given.get("image_std", 0.5) if normalizes else 1),
            "BGR" if given.get("do_flip_channel_order") else "RGB",
        )

    def _pixels(self, picture: Picture) -> NDArray[Any]:
        height, width = self.size
        with opened(picture, 2 * max(self.size)) as image:
            if self.keeps_aspect and image.height * width > image.width * height:
                height = image.height * width // image.width
            elif self.keeps_aspect:
                width = image.width * height // image.height
            top, left = (height - self.crop[0]) // 2, (width - self.crop[1]) // 2
            own = image.convert("L" if self.channels == "L" else "RGB")
            own = own.resize((width, height), _FILTERS.index(self.filter))
            own = own.crop((left, top, left + self.crop[1], top + self.crop[0]))
        pixels: NDArray[Any] = np.atleast_3d(np.asarray(own))
        return pixels[..., ::-1] if self.channels == "BGR" else pixels

    def __call__(self, pictures: Sequence[Picture]) -> NDArray[Any]:
        pixels = np.stack([self._pixels(picture) for picture in pictures]).astype(np.float32)
        count = pixels.shape[-1]
        pixels *= np.float32(self.scale)
        pixels -= np.array(self.mean[:count], np.float32)
        pixels /= np.array(self.std[:count], np.float32)
        return pixels if self.channels_last else np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))

    def __str__(self) -> str:
        def numbers(values: Sequence[float]) -> str:
            return " ".join(f"{x:g}" for x in values)

        steps = [f"resize to {'cover ' * self.keeps_aspect}{self.size[0]}x{self.size[1]}"]
        if self.keeps_aspect or list(self.crop) != list(self.size):
            steps.append(f"crop {self.crop[0]}x{self.crop[1]}")
        steps += [f"mean {numbers(self.mean)}", f"std {numbers(self.std)}"]
        return f"{self.origin}: {', '.join(steps)}"
