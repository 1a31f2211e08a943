"""A 3x3 convolution and both its gradients in about a third of the multiplications, for a CPU.

The pictures of a batch are laid out side by side with one line of zeros between them and tiled as
one sheet, so little is wasted on maps whose sides are no multiple of the tile.
"""

from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from ..common import shape_of
from ..runtimes.rewrites.winograd import transforms

_TILE = 4
# With fewer of either, the transforms cost more than they save.
_LEAST_CHANNELS = 64
_LEAST_PIXELS = 500


class _Tiling(NamedTuple):
    """Pixels are numbered through the batch, and one past the last stands for a zero."""

    patches: tf.Tensor  # [36, tiles]: the pixels that each tile sees
    tiles: tf.Tensor  # [16, tiles]: the pixels that it gives
    places: tf.Tensor  # [pixels]: where each one is in `tiles`, flattened


def _tiling(batch: int, height: Any, width: Any) -> _Tiling:
    pixels, across = batch * height * width, 2 - batch % 2
    numbers = tf.reshape(tf.range(pixels), [batch // across, across, height, width])
    numbers = tf.pad(numbers, [[0, 0], [0, 0], [1, 0], [1, 0]], constant_values=pixels)
    rows, columns = batch // across * (height + 1), across * (width + 1)
    sheet = tf.reshape(tf.transpose(numbers, [0, 2, 1, 3]), [rows, columns])
    sheet = tf.pad(sheet, [[0, _TILE + 1], [0, _TILE + 1]], constant_values=pixels)
    stride = columns + _TILE + 1
    corners = tf.range(0, rows - 1, _TILE)[:, None] * stride + tf.range(0, columns - 1, _TILE)

    def around(start: int, end: int) -> tf.Tensor:
        offsets = [[y * stride + x] for y in range(start, end) for x in range(start, end)]
        return tf.gather(tf.reshape(sheet, [-1]), tf.reshape(corners, [-1]) + offsets)

    tiles = around(1, _TILE + 1)
    flat = tf.reshape(tiles, [-1])
    places = tf.unsorted_segment_max(tf.range(tf.size(flat)), flat, pixels + 1)[:-1]
    return _Tiling(around(0, _TILE + 2), tiles, places)


def _mix(matrix: Any, planes: tf.Tensor) -> tf.Tensor:
    """Multiply along the first axis of `[n, a, b]`."""
    count, *rest = shape_of(planes)
    return tf.reshape(tf.matmul(matrix, tf.reshape(planes, [count, -1])), [len(matrix), *rest])


def _pick(maps: tf.Tensor, pixels: tf.Tensor) -> tf.Tensor:
    return tf.gather(tf.pad(tf.reshape(maps, [-1, maps.shape[3]]), [[0, 1], [0, 0]]), pixels)


def tiled_convolution(inputs: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Stride 1 and SAME padding. The batch size must be known."""
    batch, height, width, channels = shape_of(inputs)
    filters, matrices = weights.shape[3], transforms(_TILE)
    tiling = _tiling(batch, height, width)

    @tf.custom_gradient
    def tiled(inputs: tf.Tensor, kernel: tf.Tensor) -> Any:
        patches = _mix(matrices.inputs, _pick(inputs, tiling.patches))
        kernels = _mix(matrices.kernel, tf.reshape(kernel, [9, channels, filters]))
        tiles = _mix(matrices.outputs, tf.matmul(patches, kernels))
        outputs = tf.gather(tf.reshape(tiles, [-1, filters]), tiling.places)

        def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            products = _mix(matrices.outputs.T, _pick(upstream, tiling.tiles))
            by_kernel = _mix(matrices.kernel.T, tf.matmul(patches, products, transpose_a=True))
            by_patch = _mix(matrices.inputs.T, tf.matmul(products, kernels, transpose_b=True))
            pixels = batch * height * width
            # Sums leave out a negative number.
            owners = tf.where_v2(tiling.patches < pixels, tiling.patches, -1)
            by_pixel = tf.unsorted_segment_sum(by_patch, owners, pixels)
            return tf.reshape(by_pixel, shape_of(inputs)), tf.reshape(by_kernel, kernel.shape)

        return tf.reshape(outputs, [batch, height, width, filters]), gradients

    return tiled(inputs, tf.convert_to_tensor(weights))


def quickest_convolution(inputs: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    rows, columns, *widths = weights.shape.as_list()
    pixels = inputs.shape[:3].num_elements() or _LEAST_PIXELS
    if rows == columns == 3 and min(widths) >= _LEAST_CHANNELS and pixels >= _LEAST_PIXELS:
        return tiled_convolution(inputs, weights)
    return tf.nn.conv2d(inputs, weights, 1, "SAME")
