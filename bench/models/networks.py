"""Well-known networks that PyTorch's libraries of models lack, built from their papers' layers."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import nn


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


class UNet(nn.Module):
    """A U-Net. `block(inputs, outputs)` makes the layers of one level."""

    def __init__(
        self, axes: int, widths: list[int], classes: int, block: Callable[[int, int], nn.Module]
    ) -> None:
        super().__init__()
        steps = list(pairwise(widths))
        up = getattr(nn, f"ConvTranspose{axes}d")
        self.pool = getattr(nn, f"MaxPool{axes}d")(2)
        self.down = nn.ModuleList(block(*step) for step in steps)
        self.up = nn.ModuleList(up(wide, narrow, 2, 2) for narrow, wide in steps[:0:-1])
        self.merge = nn.ModuleList(block(2 * narrow, narrow) for narrow, _ in steps[:0:-1])
        self.head = getattr(nn, f"Conv{axes}d")(widths[1], classes, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skipped = [self.down[0](x)]
        for level in self.down[1:]:
            skipped.append(level(self.pool(skipped[-1])))
        x = skipped.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skipped.pop(), up(x)], 1))
        return self.head(x)


def u_net() -> nn.Module:
    def half(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]

    return UNet(2, [3, 32, 64, 128, 256], 2, lambda a, b: nn.Sequential(*half(a, b), *half(b, b)))


def u_net_3d() -> nn.Module:
    """Return a U-Net for volumes, with the instance norms that medical imaging uses."""

    def half(inputs: int, outputs: int) -> list[nn.Module]:
        norm = nn.InstanceNorm3d(outputs, affine=True)
        return [nn.Conv3d(inputs, outputs, 3, padding=1), norm, nn.LeakyReLU()]

    return UNet(3, [1, 16, 32, 64, 128], 3, lambda a, b: nn.Sequential(*half(a, b), *half(b, b)))


def vae_decoder() -> nn.Module:
    """Return a narrow form of the decoder that turns a diffusion model's latents into an image."""

    def normed(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.GroupNorm(32, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1)]

    def block(width: int) -> nn.Module:
        return Residual(*normed(width, width), *normed(width, width))

    layers = [nn.Conv2d(4, 256, 3, padding=1), block(256), block(256)]
    for wide, narrow in pairwise([256, 128, 64, 64]):
        layers += [
            nn.Upsample(scale_factor=2),
            nn.Conv2d(wide, narrow, 3, padding=1),
            block(narrow),
        ]
    return nn.Sequential(*layers, *normed(64, 3))


def style_transfer() -> nn.Module:
    """Return the feed-forward network for style transfer of Johnson, Alahi and Fei-Fei."""

    def conv(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
        return [nn.ReflectionPad2d(size // 2), nn.Conv2d(inputs, outputs, size, stride)]

    def normed(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> list[nn.Module]:
        return [*conv(inputs, outputs, size, stride), nn.InstanceNorm2d(outputs, affine=True)]

    layers = [*normed(3, 32, 9), nn.ReLU()]
    for narrow in (32, 64):
        layers += [*normed(narrow, 2 * narrow, stride=2), nn.ReLU()]
    layers += [Residual(*normed(128, 128), nn.ReLU(), *normed(128, 128)) for _ in range(5)]
    for narrow in (64, 32):
        layers += [nn.Upsample(scale_factor=2), *normed(2 * narrow, narrow), nn.ReLU()]
    return nn.Sequential(*layers, *conv(32, 3, 9))


def super_resolution() -> nn.Module:
    """Return Real-ESRGAN's compact network, which enlarges an image four times."""
    layers: list[nn.Module] = []
    for inputs in [3] + 16 * [64]:
        layers += [nn.Conv2d(inputs, 64, 3, padding=1), nn.PReLU(64)]
    return nn.Sequential(*layers, nn.Conv2d(64, 48, 3, padding=1), nn.PixelShuffle(4))


class PointNet(nn.Module):
    """Classifies a cloud of points, after it has aligned them by a matrix that it predicts."""

    def __init__(self) -> None:
        super().__init__()
        self.branches = nn.ModuleList(self.branch(outputs) for outputs in (9, 40))

    @staticmethod
    def branch(outputs: int) -> nn.Module:
        layers: list[nn.Module] = []
        for narrow, wide in pairwise([3, 64, 128, 1024]):
            layers += [nn.Conv1d(narrow, wide, 1), nn.BatchNorm1d(wide), nn.ReLU()]
        layers += [nn.AdaptiveMaxPool1d(1), nn.Flatten()]
        for wide, narrow in pairwise([1024, 512, 256]):
            layers += [nn.Linear(wide, narrow), nn.ReLU()]
        return nn.Sequential(*layers, nn.Linear(256, outputs))

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        alignment = self.branches[0](points).view(-1, 3, 3) + torch.eye(3)
        return self.branches[1](alignment @ points)


class Recurrent(nn.Module):
    def __init__(self, embed: nn.Module, layers: nn.RNNBase, outputs: int) -> None:
        super().__init__()
        self.embed = embed
        self.layers = layers
        self.head = nn.Linear(layers.hidden_size * (1 + layers.bidirectional), outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.layers(self.embed(x))[0])


def lstm_tagger() -> nn.Module:
    layers = nn.LSTM(300, 256, 2, batch_first=True, bidirectional=True)
    return Recurrent(nn.Embedding(20000, 300), layers, 17)


def gru_forecaster() -> nn.Module:
    return Recurrent(nn.Identity(), nn.GRU(8, 128, 2, batch_first=True), 1)


class DeepAndCross(nn.Module):
    """Predicts clicks from 13 numbers and 26 categories, as DCN V2 does."""

    def __init__(self) -> None:
        super().__init__()
        width = 13 + 26 * 16
        self.tables = nn.ModuleList(nn.Embedding(5000, 16) for _ in range(26))
        self.crosses = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.deep = nn.Sequential(
            nn.Linear(width, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 1)
        )

    def forward(self, numbers: torch.Tensor, categories: torch.Tensor) -> torch.Tensor:
        embedded = [table(categories[:, i]) for i, table in enumerate(self.tables)]
        x = first = torch.cat([numbers, *embedded], 1)
        for cross in self.crosses:
            x = first * cross(x) + x
        return self.deep(x).sigmoid()
