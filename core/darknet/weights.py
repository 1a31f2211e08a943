"""Darknet's .weights files: a header, then bare floats that only a cfg gives meaning to."""

import math
import struct
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.files import PathName, existing_file
from .layers import BATCH_NORM_EPSILON
from .network import Convolution, Network
from .stock import STOCK_MODELS, stock_name, stock_network
from .text import refuse_stand_in

_MOST_GUESSED_CLASSES = 10_000


class BatchNorm(NamedTuple):
    gamma: Floats
    mean: Floats
    variance: Floats


class ConvWeights(NamedTuple):
    kernel: Floats  # rows, columns, inputs per group, filters
    bias: Floats  # β, where there is batch norm
    batch_norm: BatchNorm | None = None

    @property
    def arrays(self) -> tuple[Floats, ...]:
        return (self.kernel, self.bias, *(self.batch_norm or ()))

    @property
    def fault(self) -> str | None:
        """What would turn the network's outputs into NaN, if anything."""
        if not all(np.isfinite(array).all() for array in self.arrays):
            return "non-finite values (NaN or infinity)"
        if self.batch_norm and self.batch_norm.variance.min() <= -BATCH_NORM_EPSILON:
            return "negative variances"
        return None

    def scale_and_bias(self) -> tuple[Floats, Floats]:
        """What follows the products, for each filter. Worked out in float64, as in Darknet."""
        if self.batch_norm is None:
            return np.ones_like(self.bias), self.bias
        gamma, mean, variance = (array.astype(np.float64) for array in self.batch_norm)
        scale = gamma / np.sqrt(variance + BATCH_NORM_EPSILON)
        return scale.astype(np.float32), (self.bias - mean * scale).astype(np.float32)

    def folded(self) -> "ConvWeights":
        """The same function with no batch norm."""
        scale, bias = self.scale_and_bias()
        return ConvWeights(self.kernel * scale, bias) if self.batch_norm else self


class WeightsFile(NamedTuple):
    """What the header and the size tell."""

    path: Path
    version: tuple[int, int, int]
    images_seen: int
    header_bytes: int
    floats: int


def open_weights(path: PathName) -> WeightsFile:
    file = existing_file(path, "a Darknet .weights file")
    with file.open("rb") as stream:
        start = stream.read(512)
    if not start:
        raise InputError("is empty; download or copy it again", path)
    refuse_stand_in(start, path)
    if len(start) < 20:
        raise InputError(f"is cut short at {len(start)} bytes; download or copy it again", path)
    major, minor, revision = struct.unpack_from("<3I", start)
    if max(major, minor, revision) > 9999:
        raise InputError(
            "has no Darknet header; expected .weights, or a model that yolov3-slim wrote "
            "(PyTorch and Keras files are not read)",
            path,
        )
    seen = struct.Struct("<Q" if 10 * major + minor >= 2 else "<I")
    header_bytes = 12 + seen.size
    floats, spare = divmod(file.stat().st_size - header_bytes, 4)
    if spare:
        raise InputError("is cut short inside a number; download or copy it again", path)
    images_seen = seen.unpack_from(start, 12)[0]
    return WeightsFile(file, (major, minor, revision), images_seen, header_bytes, floats)


def fitting_classes(network: Network, floats: int) -> int | None:
    try:
        one, two = (network.with_classes(classes).floats for classes in (1, 2))
    except InputError:
        return None
    extra, spare = divmod(floats - one, two - one) if two > one else (-1, 0)
    return extra + 1 if 0 <= extra < _MOST_GUESSED_CLASSES and not spare else None


def recognise(file: WeightsFile) -> tuple[str, int] | None:
    """The stock model and class count that give this very size."""
    for name in STOCK_MODELS:
        if classes := fitting_classes(stock_network(name), file.floats):
            return name, classes
    return None


def leading_convolutions(file: WeightsFile, network: Network) -> int | None:
    """How many of the network's first convolutions the file holds, if it ends where one does."""
    totals = list(accumulate(conv.floats for conv in network.convolutions))
    return totals.index(file.floats) + 1 if file.floats in totals else None


def recognise_backbone(file: WeightsFile) -> tuple[str, int] | None:
    """The stock model whose first convolutions give this very size, and how many they are."""
    for name in STOCK_MODELS:
        if held := leading_convolutions(file, stock_network(name)):
            return name, held
    return None


def counted_classes(classes: int) -> str:
    return "1 class" if classes == 1 else f"{classes} classes"


def _explain_misfit(file: WeightsFile, network: Network) -> str:
    remedy = "give the cfg that it was trained with"
    if classes := fitting_classes(network, file.floats):
        name = stock_name(network) or Path(network.source).name
        return (
            f"fits {name} with {counted_classes(classes)}; the cfg has {network.classes}; {remedy}"
        )
    if stock := recognise(file):
        return f"fits {stock[0]} with {counted_classes(stock[1])}, not {network.source}; {remedy}"
    counts = f"{file.floats:,} floats where {network.source} needs {network.floats:,}"
    if held := leading_convolutions(file, network):
        return (
            f"holds {counts}: only the first {held} convolutions, so it is cut short or a backbone "
            "for `yolov3 train`"
        )
    if file.floats < network.floats:
        return f"holds {counts}: it is cut short, or another model's; copy it again, or {remedy}"
    return f"holds {counts}: it is too long, so it is another model's; {remedy}"


def read_convolutions(file: WeightsFile, convolutions: Sequence[Convolution]) -> list[ConvWeights]:
    """Read these blocks from the start of the file, which must be long enough. More may follow."""
    weights = []
    with file.path.open("rb") as stream:
        stream.seek(file.header_bytes)
        for conv in convolutions:
            block = np.fromfile(stream, "<f4", conv.floats)
            rows, columns, inputs, filters = conv.kernel_shape
            vectors, kernel = np.split(block, [conv.floats - math.prod(conv.kernel_shape)])
            bias, *statistics = vectors.reshape(-1, filters)
            kernel = kernel.reshape(filters, inputs, rows, columns).transpose(2, 3, 1, 0)
            weights.append(
                ConvWeights(kernel, bias, BatchNorm(*statistics) if statistics else None)
            )
            if fault := weights[-1].fault:
                raise InputError(
                    f"layer {conv.position} holds {fault}; the training diverged, the file is "
                    "damaged or the cfg is another model's; try an earlier backup",
                    file.path,
                )
    if weights and weights[0].kernel.any() and not any(map(np.any, weights[-1].arrays)):
        raise InputError(
            "ends in nothing but zeros, as an unfinished download does; get it again", file.path
        )
    return weights


def read_weights(file: WeightsFile, network: Network) -> list[ConvWeights]:
    """Read the file, if every float in it has its place in the network."""
    if file.floats != network.floats:
        raise InputError(_explain_misfit(file, network), file.path)
    return read_convolutions(file, network.convolutions)


def write_weights(path: Path, weights: Sequence[ConvWeights]) -> None:
    with path.open("wb") as stream:
        stream.write(struct.pack("<3IQ", 0, 2, 0, 0))
        for kernel, bias, batch_norm in weights:
            for array in (bias, *(batch_norm or ()), kernel.transpose(3, 2, 0, 1)):
                stream.write(array.astype("<f4", copy=False).tobytes())
