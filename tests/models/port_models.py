"""The other ports' networks, written from their structure and with nothing of our loaders."""

from contextlib import nullcontext

import numpy as np
import tensorflow.compat.v1 as tf

from core import slim
from core.common import _conv2d_fixed_padding, layer_defaults


def full_network(ops, x, outputs):
    """`ops` makes the layers, in the order in which all the ports create them."""
    with ops.scope(0):
        x, stages = ops.conv(x, 32, 3), []
        for filters, blocks in ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)):
            x = ops.conv(x, filters, 3, 2)
            for _ in range(blocks):
                x = ops.add([x, ops.conv(ops.conv(x, filters // 2, 1), filters, 3)])
            stages.append(x)
    with ops.scope(1):
        heads = []
        for filters, skip in ((512, None), (256, stages[3]), (128, stages[2])):
            if skip is not None:
                x = ops.upsample_and_join(ops.conv(x, filters, 1), skip)
            for size in (1, 3, 1, 3, 1):
                x = ops.conv(x, filters * (2 if size == 3 else 1), size)
            heads.append(ops.output(ops.conv(x, 2 * filters, 3), outputs))
    return heads


def tiny_network(ops, x, outputs):
    with ops.scope(0):
        for filters in (16, 32, 64, 128, 256):
            skip = ops.conv(x, filters, 3)
            x = ops.pool(skip, 2)
        x = ops.conv(ops.conv(ops.pool(ops.conv(x, 512, 3), 1), 1024, 3), 256, 1)
        coarse = ops.output(ops.conv(x, 512, 3), outputs)
        x = ops.upsample_and_join(ops.conv(x, 128, 1), skip)
        return [coarse, ops.output(ops.conv(x, 256, 3), outputs)]


class KerasLayers:
    def __init__(self, keras, epsilon=1e-3, slope=0.1):
        self.layers, self.epsilon, self.slope = keras.layers, epsilon, slope

    def scope(self, index):
        return nullcontext()

    def conv(self, x, filters, size, stride=1):
        if stride > 1:
            x = self.layers.ZeroPadding2D(((1, 0), (1, 0)))(x)
        padding = "valid" if stride > 1 else "same"
        x = self.layers.Conv2D(filters, size, stride, padding, use_bias=False, **ZEROS)(x)
        x = self.layers.BatchNormalization(epsilon=self.epsilon)(x)
        return self.layers.LeakyReLU(self.slope)(x)

    def output(self, x, filters):
        return self.layers.Conv2D(filters, 1)(x)

    def add(self, pair):
        return self.layers.Add()(pair)

    def pool(self, x, stride):
        return self.layers.MaxPooling2D(2, stride, "same")(x)

    def upsample_and_join(self, x, skip):
        return self.layers.Concatenate()([self.layers.UpSampling2D(2)(x), skip])


ZEROS = {"kernel_initializer": "zeros"}  # quick, and replaced anyway


class SlimLayers:
    conv, add = staticmethod(_conv2d_fixed_padding), staticmethod(tf.add_n)

    def __init__(self, *scopes):
        self.scopes = scopes

    def scope(self, index):
        return tf.variable_scope(self.scopes[index])

    def output(self, x, filters):
        linear = {"normalizer_fn": None, "activation_fn": None}
        return slim.conv2d(x, filters, 1, biases_initializer=tf.zeros_initializer(), **linear)

    def pool(self, x, stride):
        return tf.nn.max_pool2d(x, 2, stride, "SAME")

    def upsample_and_join(self, x, skip):
        return tf.concat([tf.repeat(tf.repeat(x, 2, 1), 2, 2), skip], 3)


def seeded_values(variables, epsilon):
    """Variances of the order of Keras's epsilon, so that a wrong one shows."""
    rng = np.random.default_rng(0)
    for variable in variables:
        shape, name = tuple(variable.shape), variable.name
        values = rng.random(shape, np.float32) - np.float32(0.5)
        if len(shape) == 4:
            is_output = shape[3] % 16 != 0
            gain = 1 if is_output else np.sqrt(1e-3 + epsilon)
            yield values * np.float32(gain * np.sqrt(12 / np.prod(shape[:3])))
        elif "variance" in name:
            yield 1e-3 * (1 + values)
        else:
            yield 1 + values / 2 if "gamma" in name else values * (0.01 if "mean" in name else 0.5)


def keras_model(keras, network, classes, **settings):
    inputs = keras.Input((None, None, 3))
    model = keras.Model(inputs, network(KerasLayers(keras, **settings), inputs, 3 * (5 + classes)))
    model.set_weights(list(seeded_values(model.weights, settings.get("epsilon", 1e-3))))
    return model


def slim_checkpoint(prefix, network, scopes, classes, inputs, more=lambda: None):
    """Save the network with whatever variables `more` adds, and return its heads."""
    with tf.Graph().as_default(), tf.Session() as session:
        with slim.arg_scope(layer_defaults(False)):
            heads = network(SlimLayers(*scopes), tf.constant(inputs), 3 * (5 + classes))
        variables = tf.global_variables()
        more()
        values = zip(variables, seeded_values(variables, 1e-5), strict=True)
        feeds = {variable.initializer.inputs[1]: value for variable, value in values}
        session.run(tf.global_variables_initializer(), feeds)
        tf.train.Saver().save(session, str(prefix), write_meta_graph=False)
        return session.run(heads)
