"""The part of TF-slim that YOLOv3 needs, with slim's arguments, defaults and variable names."""

import functools
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, TypeVar, cast

import tensorflow.compat.v1 as tf

Function = TypeVar("Function", bound=Callable[..., Any])
Scope = Mapping[Callable[..., Any], Mapping[str, Any]]
Pair = int | Sequence[int]
Hook = Callable[..., Any] | None  # an activation, normaliser, initialiser or regulariser

_scope: ContextVar[Scope] = ContextVar("arg_scope", default=MappingProxyType({}))
_XAVIER = tf.glorot_uniform_initializer()
_ZEROS = tf.zeros_initializer()
_ONES = tf.ones_initializer()


def add_arg_scope(function: Function) -> Function:
    """Let `arg_scope` supply this function's keyword arguments."""

    @functools.wraps(function)
    def with_defaults(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **{**_scope.get().get(with_defaults, {}), **kwargs})

    with_defaults.has_arg_scope = True  # type: ignore[attr-defined]
    return cast(Function, with_defaults)


@contextmanager
def arg_scope(
    list_ops_or_scope: Sequence[Callable[..., Any]] | Scope, **kwargs: Any
) -> Iterator[Scope]:
    """Set default arguments for these functions, or enter again a scope that this has yielded."""
    if isinstance(list_ops_or_scope, Mapping):
        if kwargs:
            raise ValueError("a scope that is entered again takes no further arguments")
        scope = dict(list_ops_or_scope)
    else:
        scope = dict(_scope.get())
        for function in list_ops_or_scope:
            if not hasattr(function, "has_arg_scope"):
                raise ValueError(f"{function} is not decorated with @add_arg_scope")
            scope[function] = {**scope.get(function, {}), **kwargs}
    outer = _scope.set(scope)
    try:
        yield scope
    finally:
        _scope.reset(outer)


def _pair(value: Pair) -> list[int]:
    return list(value) if isinstance(value, Sequence) else [value, value]


def _require_nhwc_graph(data_format: str | None) -> None:
    if data_format not in (None, "NHWC"):
        raise ValueError(f"data_format must be NHWC, not {data_format}")
    if tf.executing_eagerly_outside_functions():
        raise RuntimeError(
            "slim layers keep their variables in a tf.Graph, which eager mode and tf.function do "
            "not have: call them inside `with tf.Graph().as_default():`, or call "
            "tf.compat.v1.disable_eager_execution() first"
        )


def _variable(
    name: str,
    shape: Sequence[int],
    collections: Sequence[str] | Mapping[str, Sequence[str]] | None,
    **options: Any,
) -> tf.Variable:
    extra = collections.get(name) if isinstance(collections, Mapping) else collections
    keys = [tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.MODEL_VARIABLES, *(extra or ())]
    return tf.get_variable(name, shape, tf.float32, collections=keys, **options)


def _finish(outputs: tf.Tensor, activation_fn: Hook, collections: Any) -> tf.Tensor:
    if activation_fn is not None:
        outputs = activation_fn(outputs)
    if collections:
        tf.add_to_collections(collections, outputs)
    return outputs


def _convolve(
    inputs: tf.Tensor,
    weights: tf.Tensor,
    stride: Pair,
    padding: str,
    rate: Pair,
    groups: int,
    space_to_batch: bool,
) -> tf.Tensor:
    strides = [1, *_pair(stride), 1]
    rows, columns, inputs_per_group, filters = weights.shape.as_list()
    if groups > 1 and inputs_per_group == 1:
        per_channel = tf.reshape(weights, [rows, columns, groups, filters // groups])
        return tf.nn.depthwise_conv2d(inputs, per_channel, strides, padding, _pair(rate))
    convolve = functools.partial(
        tf.nn.conv2d, strides=strides, padding=padding, dilations=[1, *_pair(rate), 1]
    )
    if space_to_batch and max(_pair(rate)) > 1:
        convolve = functools.partial(tf.nn.convolution, padding=padding, dilation_rate=_pair(rate))
    if groups == 1:
        return convolve(inputs, weights)
    # TensorFlow's own grouped convolution has no gradient on a CPU, and few engines import it.
    parts = map(convolve, tf.split(inputs, groups, axis=3), tf.split(weights, groups, axis=3))
    return tf.concat(list(parts), axis=3)


@add_arg_scope
def conv2d(
    inputs: tf.Tensor,
    num_outputs: int,
    kernel_size: Pair,
    stride: Pair = 1,
    padding: str = "SAME",
    data_format: str | None = None,
    rate: Pair = 1,
    activation_fn: Hook = tf.nn.relu,
    normalizer_fn: Hook = None,
    normalizer_params: Mapping[str, Any] | None = None,
    weights_initializer: Hook = _XAVIER,
    weights_regularizer: Hook = None,
    biases_initializer: Hook = _ZEROS,
    biases_regularizer: Hook = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
    *,
    groups: int = 1,
    same_fn: Hook = None,
    space_to_batch: bool = False,
) -> tf.Tensor:
    """Convolution, then the normaliser or else a bias, then the activation.

    The last three options are our additions. `same_fn(inputs, weights)` stands in for a plain
    convolution of stride 1 with SAME padding. `space_to_batch` dilates, at stride 1, in a way
    that has gradients on every CPU. Variables are float32 whatever the inputs' type.
    """
    _require_nhwc_graph(data_format)
    with tf.variable_scope(scope, "Conv", [inputs], reuse=reuse):
        inputs = tf.convert_to_tensor(inputs)
        variable = functools.partial(
            _variable, collections=variables_collections, trainable=trainable
        )
        shape = [*_pair(kernel_size), inputs.shape.as_list()[-1] // groups, num_outputs]
        weights = variable(
            "weights", shape, initializer=weights_initializer, regularizer=weights_regularizer
        )
        weights = tf.cast(weights, inputs.dtype)
        if same_fn and padding == "SAME" and {*_pair(stride), *_pair(rate), groups} == {1}:
            outputs = same_fn(inputs, weights)
        else:
            outputs = _convolve(inputs, weights, stride, padding, rate, groups, space_to_batch)
        if normalizer_fn is not None:
            outputs = normalizer_fn(outputs, **(normalizer_params or {}))
        elif biases_initializer is not None:
            biases = variable(
                "biases",
                [num_outputs],
                initializer=biases_initializer,
                regularizer=biases_regularizer,
            )
            outputs = tf.nn.bias_add(outputs, tf.cast(biases, inputs.dtype))
        return _finish(outputs, activation_fn, outputs_collections)


@add_arg_scope
def batch_norm(
    inputs: tf.Tensor,
    decay: float = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: float = 0.001,
    activation_fn: Hook = None,
    param_initializers: Mapping[str, Hook] | None = None,
    param_regularizers: Mapping[str, Hook] | None = None,
    updates_collections: Any = tf.GraphKeys.UPDATE_OPS,
    is_training: bool | tf.Tensor = True,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    *,
    fused: bool | None = None,
    data_format: str = "NHWC",
    scope: Any = None,
    frozen: Container[str] = (),
) -> tf.Tensor:
    """Batch norm of an NHWC tensor, always on the fused kernel.

    The moving statistics update through `updates_collections`, or in place if that is None.
    `frozen` is our addition: a layer whose moving mean is named in it behaves as at inference.
    """
    _require_nhwc_graph(data_format)
    with tf.variable_scope(scope, "BatchNorm", [inputs], reuse=reuse):
        inputs = tf.convert_to_tensor(inputs)
        shape = inputs.shape.as_list()[-1:]

        def variable(name: str, initializer: Hook, learns: bool = trainable) -> tf.Variable:
            return _variable(
                name,
                shape,
                variables_collections,
                initializer=(param_initializers or {}).get(name, initializer),
                regularizer=(param_regularizers or {}).get(name),
                trainable=learns,
            )

        # The tutorials' loaders bind by order of creation, and expect gamma first.
        gamma = variable("gamma", _ONES) if scale else tf.ones(shape)
        beta = variable("beta", _ZEROS) if center else tf.zeros(shape)
        moving = [variable("moving_mean", _ZEROS, False), variable("moving_variance", _ONES, False)]
        if moving[0].op.name in frozen:
            is_training = False

        is_switch = tf.is_tensor(is_training)
        stored = moving
        if is_switch:  # read them outside the branches, or TensorFlow freezes a broken graph
            gamma, beta, *stored = map(tf.convert_to_tensor, (gamma, beta, *moving))

        def normalise(training: bool) -> list[tf.Tensor]:
            mean, variance = ([], []) if training else stored
            # The raw operation, because tf.nn.fused_batch_norm may raise a small epsilon.
            outputs, *statistics = tf.raw_ops.FusedBatchNormV3(
                x=inputs,
                scale=gamma,
                offset=beta,
                mean=mean,
                variance=variance,
                epsilon=epsilon,
                is_training=training,
            )[:3]
            return [outputs, *(statistics if training else map(tf.convert_to_tensor, stored))]

        if is_switch:
            outputs, *seen = tf.cond(is_training, lambda: normalise(True), lambda: normalise(False))
        else:
            outputs, *seen = normalise(bool(is_training))
        if is_switch or is_training:
            updates = [
                tf.assign_sub(average, (average - value) * (1 - decay))
                for average, value in zip(moving, seen, strict=True)
            ]
            if updates_collections is None:
                with tf.control_dependencies(updates):
                    outputs = tf.identity(outputs)
            else:
                for update in updates:
                    tf.add_to_collections(updates_collections, update)
        return _finish(outputs, activation_fn, outputs_collections)
