"""Feature maps whose pixels lie in tile order, and the Winograd convolution that makes them.

With the position in the tile outermost, all three steps of the convolution are plain matrix
products and nothing is transposed. The batch lies inside the pixel, so its pictures share one pass
over the kernels.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ...darknet.layers import Shape
from ...darknet.network import Convolution
from ...graph.node_builder import Builder, aligned_floats
from ...support.arrays import Floats
from .winograd import transforms

# oneDNN repacks a wide matrix on every call, but uses blocks of 64 columns as they lie.
_BLOCK = 64
_WIDEST_UNBLOCKED = 256


class Order(NamedTuple):
    """A tensor laid out as `[y in tile, x in tile, block of channels, tile, batch, channel]`."""

    height: int
    width: int
    tile: int  # 1 is the ordinary order of pixels
    blocks: int = 1

    @property
    def grid(self) -> tuple[int, int]:
        return -(-self.height // self.tile), -(-self.width // self.tile)

    @property
    def rows(self) -> int:
        """Counts the spare pixels of the last tiles, whose values mean nothing."""
        return self.tile**2 * self.blocks * self.grid[0] * self.grid[1]

    def row_numbers(self) -> NDArray[np.intp]:
        """Which row holds each `[y, x, block]`."""
        (down, across), tile = self.grid, self.tile
        numbers = np.arange(self.rows).reshape(tile, tile, self.blocks, down, across)
        by_pixel = numbers.transpose(3, 0, 4, 1, 2).reshape(down * tile, across * tile, -1)
        return by_pixel[: self.height, : self.width]


class Tiled(NamedTuple):
    name: str
    order: Order
    channels: int
    shape: tuple[int, ...]  # the one that the tensor happens to have


class TileBuilder(Builder):
    def __init__(self, one_picture: bool) -> None:
        super().__init__()
        self.one_picture = one_picture

    def view(self, tiled: Tiled, shape: tuple[int, ...]) -> Tiled:
        if shape == tiled.shape:
            return tiled
        return tiled._replace(name=self.reshape(tiled.name, shape), shape=shape)

    def _as_rows(self, tiled: Tiled) -> str:
        return self.view(tiled, (tiled.order.rows, -1, tiled.channels // tiled.order.blocks)).name

    def _swap_batch(self, source: str) -> str:
        return source if self.one_picture else self.add("Transpose", source, (1, 0, 2))

    def from_nhwc(self, source: str, shape: Shape) -> Tiled:
        pixels, channels = shape.height * shape.width, shape.channels
        name = self._swap_batch(self.reshape(source, (-1, pixels, channels)))
        actual = (-1, pixels, channels) if self.one_picture else (pixels, -1, channels)
        return Tiled(name, Order(shape.height, shape.width, 1), channels, actual)

    def to_nhwc(self, tiled: Tiled, name: str) -> None:
        order, rows = tiled.order, self._as_rows(tiled)
        if order.tile * order.blocks > 1:
            rows = self.add("GatherV2", rows, order.row_numbers().ravel(), 0)
        self.reshape(self._swap_batch(rows), (-1, order.height, order.width, tiled.channels), name)

    def reorder(self, tiled: Tiled, order: Order) -> Tiled:
        """Neither order may have blocks."""
        if order == tiled.order:
            return tiled
        sources = np.zeros(order.rows, np.intp)
        sources[order.row_numbers()] = tiled.order.row_numbers()
        name = self.add("GatherV2", self._as_rows(tiled), sources, 0)
        return Tiled(name, order, tiled.channels, (order.rows, -1, tiled.channels))

    def windows(self, padded: str, conv: Convolution) -> Tiled:
        """What each output pixel sees of one picture, as that pixel's channels."""
        layer, channels = conv.layer, conv.kernel_shape[2]
        height, width = (side + 2 * layer.padding for side in conv.input[:2])
        numbers = np.arange(height * width).reshape(height, width)
        seen = sliding_window_view(numbers, (layer.size,) * 2)[:: layer.stride, :: layer.stride]
        name = self.add("GatherV2", self.reshape(padded, (-1, channels)), seen.ravel(), 0)
        order = Order(conv.output.height, conv.output.width, 1)
        return Tiled(name, order, layer.size**2 * channels, (-1, channels))

    def multiply(self, source: Tiled, kernel: Floats) -> Tiled:
        """Each pixel's channels by the kernel. `source` has no blocks."""
        filters = kernel.shape[3]
        matrix = aligned_floats((source.channels, filters))
        matrix.reshape(kernel.shape)[:] = kernel
        name = self.add("MatMul", self.view(source, (-1, source.channels)).name, matrix)
        return Tiled(name, source.order, filters, (-1, filters))

    def _patches(self, source: Tiled, order: Order) -> str:
        """`[position in patch, everything else]`. The border comes from one added row of zeros."""
        (down, across), tile = order.grid, order.tile
        numbers = np.full((down * tile + 2, across * tile + 2), source.order.rows)
        numbers[1 : order.height + 1, 1 : order.width + 1] = source.order.row_numbers()[..., 0]
        patches = sliding_window_view(numbers, (tile + 2, tile + 2))[::tile, ::tile]
        rows = self.add("Pad", self._as_rows(source), ((0, 1), (0, 0), (0, 0)))
        gathered = self.add("GatherV2", rows, patches.transpose(2, 3, 0, 1).ravel(), 0)
        return self.reshape(gathered, ((tile + 2) ** 2, -1))

    def convolve(self, source: Tiled, kernel: Floats, bias: Floats, tile: int) -> Tiled:
        """A 3x3 convolution with stride 1, SAME padding and a bias. `source` has no blocks."""
        matrices, positions = transforms(tile), (tile + 2) ** 2
        channels, filters = kernel.shape[2:]
        blocks = filters // _BLOCK if filters > _WIDEST_UNBLOCKED and not filters % _BLOCK else 1
        order = source.order._replace(tile=tile, blocks=blocks)

        by_block = kernel.reshape(9, channels, blocks, -1).transpose(0, 2, 1, 3)
        by_block = np.require(by_block, requirements=["C", "ALIGNED"])
        block_axis = (blocks,) if blocks > 1 else ()  # OpenVINO packs a matrix only without one
        kernels = aligned_floats((positions, *block_axis, channels, filters // blocks))
        np.matmul(matrices.kernel, by_block.reshape(9, -1), out=kernels.reshape(positions, -1))

        values = self.add("MatMul", matrices.inputs, self._patches(source, order))
        values = self.reshape(values, (positions, *[1] * len(block_axis), -1, channels))
        values = self.add("BatchMatMulV2", values, kernels)
        values = self.add("MatMul", matrices.outputs, self.reshape(values, (positions, -1)))
        bias = bias.reshape(blocks, 1, -1)
        if self.one_picture:
            # With a bias for every column, runtimes fuse it and the activation into the product.
            columns = bias.repeat(order.grid[0] * order.grid[1], axis=1).ravel()
            return Tiled(self.add("BiasAdd", values, columns), order, filters, (tile**2, -1))
        shape = (tile**2, blocks, -1, filters // blocks)
        return Tiled(self.add("AddV2", self.reshape(values, shape), bias), order, filters, shape)
