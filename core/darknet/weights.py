"""Darknet's .weights files: a header, then bare floats that only a cfg gives meaning to."""

import math
import mmap
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.files import PathName, existing_file
from .layers import BATCH_NORM_EPSILON
from .network import Convolution
from .text import refuse_stand_in

PJREDDIE_VERSION, ALEXEYAB_VERSION, PYTORCH_VERSION = (0, 2, 0), (0, 2, 5), (0, 0, 0)


def _is_finite(array: Floats) -> bool:
    flat = array.ravel("K")
    with np.errstate(all="ignore"):  # the product is several times quicker, but may overflow
        return bool(np.isfinite(flat @ flat) or np.isfinite(flat).all())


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
        if not all(map(_is_finite, self.arrays)):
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
        """The same function with no batch norm, in arrays of its own that keep no file open."""
        scale, bias = self.scale_and_bias()
        return ConvWeights(self.kernel * scale, bias.copy())


class WeightsFile(NamedTuple):
    """What the header and the size tell."""

    path: Path
    version: tuple[int, int, int]
    images_seen: int
    header_bytes: int
    floats: int
    has_fifth_zero: bool = False

    @property
    def readings(self) -> list["WeightsFile"]:
        """PyTorch ports write five int32s, `0, 0, 0, seen, 0`, which look like four and a float."""
        if self.version == PYTORCH_VERSION and self.has_fifth_zero:
            return [self._replace(header_bytes=20, floats=self.floats - 1), self]
        return [self]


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
            "(PyTorch files are not read)",
            path,
        )
    seen = struct.Struct("<Q" if 10 * major + minor >= 2 else "<I")
    header_bytes = 12 + seen.size
    floats, spare = divmod(file.stat().st_size - header_bytes, 4)
    if spare:
        raise InputError("is cut short inside a number; download or copy it again", path)
    images_seen = seen.unpack_from(start, 12)[0]
    version = (major, minor, revision)
    return WeightsFile(file, version, images_seen, header_bytes, floats, not any(start[16:20]))


def read_convolutions(file: WeightsFile, convolutions: Sequence[Convolution]) -> list[ConvWeights]:
    """These blocks from the start of the file, which must be long enough, as views of it."""
    with file.path.open("rb") as stream:
        content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
    rest, weights = np.frombuffer(content, "<f4", offset=file.header_bytes), []
    for conv in convolutions:
        rows, columns, inputs, filters = conv.kernel_shape
        start = conv.floats - math.prod(conv.kernel_shape)
        vectors, kernel, rest = np.split(rest, [start, conv.floats])
        bias, *statistics = vectors.reshape(-1, filters)
        kernel = kernel.reshape(filters, inputs, rows, columns).transpose(2, 3, 1, 0)
        weights.append(ConvWeights(kernel, bias, BatchNorm(*statistics) if statistics else None))
        if fault := weights[-1].fault:
            raise InputError(
                f"layer {conv.position} holds {fault}; the training diverged, the file is "
                "damaged or the cfg is another model's; try an earlier backup",
                file.path,
            )
    if weights and weights[0].kernel.any() and not any(map(np.any, weights[-1].arrays[::-1])):
        raise InputError(
            "ends in nothing but zeros, as an unfinished download does; get it again", file.path
        )
    return weights


def write_weights(
    path: Path, weights: Sequence[ConvWeights], version: tuple[int, int, int] = PJREDDIE_VERSION
) -> None:
    with path.open("wb") as stream:
        stream.write(struct.pack("<3IQ", *version, 0))
        for kernel, bias, batch_norm in weights:
            for array in (bias, *(batch_norm or ()), kernel.transpose(3, 2, 0, 1)):
                stream.write(array.astype("<f4", copy=False).tobytes())
