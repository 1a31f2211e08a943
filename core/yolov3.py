"""Darknet-53 and YOLOv3, with the names and scopes that the TF-slim tutorials use.

The sizes in the comments are for an input of 416 x 416, and 80 classes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from . import common, slim
from .darknet.layers import Yolo
from .darknet.text import pair_anchors
from .heads.decode import Predictions, decode_heads
from .heads.loss import Loss, detection_loss
from .heads.loss_options import LossOptions


class darknet53:
    """The backbone: 52 convolutions, built under the caller's arg scope."""

    def __init__(self, inputs: tf.Tensor) -> None:
        self.outputs = self.forward(inputs)

    def _darknet53_block(self, inputs: tf.Tensor, filters: int) -> tf.Tensor:
        """A residual block, which keeps its input's shape."""
        shortcut = inputs
        inputs = common._conv2d_fixed_padding(inputs, filters * 1, 1)
        inputs = common._conv2d_fixed_padding(inputs, filters * 2, 3)

        inputs = inputs + shortcut
        return inputs

    def forward(self, inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Return the maps at 1/8, 1/16 and 1/32 of the input's size."""
        inputs = common._conv2d_fixed_padding(inputs, 32, 3, strides=1)  # 416 x 416 x 32
        inputs = common._conv2d_fixed_padding(inputs, 64, 3, strides=2)  # 208 x 208 x 64
        inputs = self._darknet53_block(inputs, 32)

        inputs = common._conv2d_fixed_padding(inputs, 128, 3, strides=2)  # 104 x 104 x 128
        for _ in range(2):
            inputs = self._darknet53_block(inputs, 64)

        inputs = common._conv2d_fixed_padding(inputs, 256, 3, strides=2)  # 52 x 52 x 256
        for _ in range(8):
            inputs = self._darknet53_block(inputs, 128)
        route_1 = inputs

        inputs = common._conv2d_fixed_padding(inputs, 512, 3, strides=2)  # 26 x 26 x 512
        for _ in range(8):
            inputs = self._darknet53_block(inputs, 256)
        route_2 = inputs

        inputs = common._conv2d_fixed_padding(inputs, 1024, 3, strides=2)  # 13 x 13 x 1024
        for _ in range(4):
            inputs = self._darknet53_block(inputs, 512)

        return route_1, route_2, inputs

    # ---- An addition. The tutorial's class ends here. ----

    def logits(self, num_classes: int = 1000) -> tf.Tensor:
        """The 53rd layer, for ImageNet: `[batch, num_classes]`, before the softmax."""
        pooled = tf.reduce_mean(self.outputs[-1], axis=[1, 2], keepdims=True)
        logits = slim.conv2d(
            pooled,
            num_classes,
            1,
            normalizer_fn=None,
            activation_fn=None,
            biases_initializer=tf.zeros_initializer(),
        )
        return tf.squeeze(logits, axis=[1, 2], name="logits")


class yolov3:
    """The detector. `anchors` are nine pairs of width and height in pixels, smallest first."""

    def __init__(
        self,
        num_classes: int,
        anchors: Sequence[Any],
        batch_norm_decay: float = 0.9,
        leaky_relu: float = 0.1,
    ) -> None:
        self._NUM_CLASSES = num_classes
        self._ANCHORS = anchors
        self._BATCH_NORM_DECAY = batch_norm_decay
        self._LEAKY_RELU = leaky_relu
        self.feature_maps: list[tf.Tensor] = []

    def _yolo_block(self, inputs: tf.Tensor, filters: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the route to the next scale, and the input of this scale's detection layer."""
        inputs = common._conv2d_fixed_padding(inputs, filters * 1, 1)
        inputs = common._conv2d_fixed_padding(inputs, filters * 2, 3)
        inputs = common._conv2d_fixed_padding(inputs, filters * 1, 1)
        inputs = common._conv2d_fixed_padding(inputs, filters * 2, 3)
        inputs = common._conv2d_fixed_padding(inputs, filters * 1, 1)
        route = inputs
        inputs = common._conv2d_fixed_padding(inputs, filters * 2, 3)
        return route, inputs

    def _detection_layer(self, inputs: tf.Tensor, anchors: Sequence[Any]) -> tf.Tensor:
        """For each cell and anchor: tx, ty, tw, th, the objectness and a logit for each class."""
        num_anchors = len(anchors)
        feature_map = slim.conv2d(
            inputs,
            num_anchors * (5 + self._NUM_CLASSES),
            1,
            stride=1,
            normalizer_fn=None,
            activation_fn=None,
            biases_initializer=tf.zeros_initializer(),
        )
        return feature_map

    @staticmethod
    def _upsample(inputs: tf.Tensor, out_shape: Any) -> tf.Tensor:
        new_height, new_width = out_shape[1], out_shape[2]
        inputs = tf.image.resize_nearest_neighbor(inputs, (new_height, new_width))
        inputs = tf.identity(inputs, name="upsampled")
        return inputs

    def forward(
        self, inputs: tf.Tensor, is_training: bool | tf.Tensor = False, reuse: Any = False
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """From `[batch, height, width, 3]`, RGB in 0..1, to three feature maps, coarsest first."""
        self.img_size = tf.shape(inputs)[1:3]
        # A known size is written into the graph as a constant, which other engines need.
        is_fixed = tf.TensorShape(inputs.shape)[1:3].is_fully_defined()

        batch_norm_params = {
            "decay": self._BATCH_NORM_DECAY,
            "epsilon": 1e-05,
            "scale": True,
            "is_training": is_training,
            "fused": None,
        }

        # Each convolution has batch norm in place of a bias, and then a leaky ReLU.
        with slim.arg_scope(
            [slim.conv2d], normalizer_fn=slim.batch_norm, normalizer_params=batch_norm_params
        ):
            with slim.arg_scope(
                [slim.conv2d],
                biases_initializer=None,
                activation_fn=lambda x: tf.nn.leaky_relu(x, alpha=self._LEAKY_RELU),
            ):
                with tf.variable_scope("darknet-53", reuse=reuse):
                    # 52 x 52 x 256, 26 x 26 x 512 and 13 x 13 x 1024
                    route_1, route_2, inputs = darknet53(inputs).outputs

                with tf.variable_scope("yolo-v3", reuse=reuse):
                    # Large objects: 13 x 13 x 255
                    route, inputs = self._yolo_block(inputs, 512)
                    feature_map_1 = self._detection_layer(inputs, self._ANCHORS[6:9])
                    feature_map_1 = tf.identity(feature_map_1, name="feature_map_1")

                    inputs = common._conv2d_fixed_padding(route, 256, 1)  # 13 x 13 x 256
                    upsample_size = route_2.shape.as_list() if is_fixed else tf.shape(route_2)
                    inputs = self._upsample(inputs, upsample_size)  # 26 x 26 x 256
                    inputs = tf.concat([inputs, route_2], axis=3)  # 26 x 26 x 768

                    # Medium objects: 26 x 26 x 255
                    route, inputs = self._yolo_block(inputs, 256)
                    feature_map_2 = self._detection_layer(inputs, self._ANCHORS[3:6])
                    feature_map_2 = tf.identity(feature_map_2, name="feature_map_2")

                    inputs = common._conv2d_fixed_padding(route, 128, 1)  # 26 x 26 x 128
                    upsample_size = route_1.shape.as_list() if is_fixed else tf.shape(route_1)
                    inputs = self._upsample(inputs, upsample_size)  # 52 x 52 x 128
                    inputs = tf.concat([inputs, route_1], axis=3)  # 52 x 52 x 384

                    # Small objects: 52 x 52 x 255
                    route, inputs = self._yolo_block(inputs, 128)
                    feature_map_3 = self._detection_layer(inputs, self._ANCHORS[0:3])
                    feature_map_3 = tf.identity(feature_map_3, name="feature_map_3")

        self.feature_maps = [feature_map_1, feature_map_2, feature_map_3]
        return feature_map_1, feature_map_2, feature_map_3

    # ---- Additions: boxes and the loss. The tutorial's class ends here. ----

    def predict(self, feature_maps: Sequence[tf.Tensor]) -> Predictions:
        """Decode the feature maps into boxes, confidences and class probabilities.

        They are `[batch, n, 4]` as x0, y0, x1, y1 in input pixels, `[batch, n, 1]` and
        `[batch, n, num_classes]`. A class's score is its probability times the confidence.
        """
        return decode_heads(feature_maps, self._heads(), self._input_size(feature_maps))

    def compute_loss(
        self, feature_maps: Sequence[tf.Tensor], boxes: Any, classes: Any, **options: Any
    ) -> Loss:
        """Return `(total, confidence, classification, localisation)`, as means over the batch.

        `boxes` are `[batch, n, 4]` as x0, y0, x1, y1 in input pixels, padded with zeros, and
        `classes` are `[batch, n]`. A box with two classes takes two rows. Swapped corners or an
        unknown class fail the run. The options are those of `LossOptions`.
        """
        size = self._input_size(feature_maps)
        return detection_loss(
            feature_maps, self._heads(), size, boxes, classes, LossOptions(**options)
        )

    def _heads(self) -> list[Yolo]:
        anchors = pair_anchors(np.ravel(self._ANCHORS).tolist())
        if len(anchors) != 9:
            raise ValueError(f"yolov3 takes 9 anchors, not {len(anchors)}")
        return [
            Yolo(self._NUM_CLASSES, anchors, mask) for mask in ((6, 7, 8), (3, 4, 5), (0, 1, 2))
        ]

    @staticmethod
    def _input_size(feature_maps: Sequence[tf.Tensor]) -> tf.Tensor:
        """Width and height, from the maps themselves: they may be fed, or another call's."""
        return 32 * tf.shape(feature_maps[0])[2:0:-1]
