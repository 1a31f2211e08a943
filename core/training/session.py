"""The training graph and its session."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from .. import slim
from ..darknet.weights import BatchNorm, ConvWeights
from ..detection.resize import LUMA
from ..graph.builder import build_network
from ..graph.checkpoint import assign_weights
from ..graph.devices import has_gpu, least_batch
from ..heads.loss import detection_loss
from ..models.checkpoint_files import variable_names
from ..models.model import Model
from ..support.arrays import Floats
from ..support.errors import InputError
from .batches import Batch, Batches
from .folder import State
from .optimiser import MovingAverage, Optimiser
from .recipe import Recipe
from .strategy import Strategy
from .winograd import quickest_convolution

_AVERAGE_SCOPE = "average"
# What a collective operation raises once the worker at its other end has gone.
_LOST_WORKER = (
    tf.errors.UnavailableError,
    tf.errors.DeadlineExceededError,
    tf.errors.CancelledError,
)


class UnreadablePicture(InputError):
    """The weights are still sound after this."""


class TrainingSession:
    """Holds the weights and the optimiser's state, and takes steps from `first_step` + 1 on."""

    def __init__(
        self,
        model: Model,
        recipe: Recipe,
        batches: Batches,
        strategy: Strategy,
        first_step: int = 0,
        state: State | None = None,
    ) -> None:
        self._description, self._recipe = model.description, recipe
        self._network = network = model.description.network
        self._names = variable_names(network)
        self._batches, self._strategy = batches, strategy
        self._averaged_step = first_step
        self._loading_error: Exception | None = None
        with tf.Graph().as_default() as graph, tf.device(strategy.device):
            self._step = tf.Variable(first_step, trainable=False, dtype=tf.int64, name="step")
            self._rate = tf.placeholder(tf.float32, [], "learning_rate")
            self._build_step(self._next_batch(first_step))
            self._inputs = tf.placeholder(tf.float32, [None, *network.input_shape])
            # The average is a second copy of the network, and the one that is validated.
            scope = _AVERAGE_SCOPE if recipe.ema else tf.get_variable_scope()
            with tf.variable_scope(scope, reuse=not recipe.ema):
                self._feature_maps = build_network(network, self._inputs)
            self._mark = tf.placeholder(tf.float32, [])
            (self._mean_mark,) = strategy.mean([self._mark])
            variables = {variable.op.name: variable for variable in tf.global_variables()}
            prefix = f"{_AVERAGE_SCOPE}/" if recipe.ema else ""
            self._weights, self._averages = (
                [[variables[start + name] for name in names] for names in self._names]
                for start in ("", prefix)
            )
            self._average = MovingAverage(self._weights, self._averages, recipe)
            self._slots = [*self._optimiser.state, *self._average.state]
        graph.finalize()  # so the graph cannot grow from step to step
        with self._explained():
            self._session = strategy.open_session(graph)
            assign_weights(self._session, self._names, model.weights)
            if recipe.ema and not state:
                averages = [[prefix + name for name in names] for names in self._names]
                assign_weights(self._session, averages, model.weights)
            slots = self._slots if state else self._optimiser.state
            stored = {it.initializer.inputs[1]: state[it.op.name] for it in slots} if state else {}
            self._session.run([it.initializer for it in (self._step, *self._sums, *slots)], stored)

    def _load(self, number: np.int64) -> Batch:
        try:
            return self._batches[int(number)]
        except Exception as error:
            # TensorFlow would bury it in an error of its own.
            is_picture = isinstance(error, InputError)
            self._loading_error = UnreadablePicture(str(error)) if is_picture else error
            raise

    def _next_batch(self, first_step: int) -> Sequence[tf.Tensor]:
        def load(number: tf.Tensor) -> Any:
            return tuple(tf.numpy_function(self._load, [number], (tf.uint8, tf.float32, tf.int32)))

        per_step = self._recipe.accumulate
        numbers = tf.data.Dataset.range(first_step * per_step, self._recipe.steps * per_step)
        if loaders := self._strategy.threads // 2:
            batches = numbers.map(load, num_parallel_calls=loaders).prefetch(1)
        else:
            batches = numbers.map(load)
        # The tuner would load ahead on a core that was not granted, and its thread's sleep can
        # hold up the session's closing for a minute.
        untuned = tf.data.Options()
        untuned.autotune.enabled = False
        iterator = tf.data.make_one_shot_iterator(batches.with_options(untuned))
        pixels, boxes, classes = iterator.get_next()
        sides = self._batches.canvas()[::-1] if self._batches.has_one_canvas else [None] * 2
        pixels.set_shape([self._recipe.batch // self._strategy.cluster.workers, *sides, 3])
        boxes.set_shape([None, None, 4])
        classes.set_shape([None, None])
        return pixels, boxes, classes

    def _build_step(self, batch: Sequence[tf.Tensor]) -> None:
        network, recipe = self._network, self._recipe
        pixels, boxes, classes = batch
        inputs = tf.cast(pixels, tf.float32) * (1 / 255)
        if network.channels == 1:
            inputs = tf.tensordot(inputs, LUMA, 1)
        if is_repeated := pixels.shape[0] < least_batch():
            inputs = tf.concat([inputs] * least_batch(), axis=0)
        convolutions = list(zip(network.convolutions, self._names, strict=True))
        frozen = {n for conv, names in convolutions if conv.position < recipe.freeze for n in names}
        is_plain_cpu = recipe.precision == "float32" and not has_gpu()
        same_fn = quickest_convolution if is_plain_cpu else None
        fixed = {n for names in self._names for n in names} if recipe.freeze_batch_norm else frozen
        with (
            slim.arg_scope([slim.batch_norm], frozen=fixed),
            slim.arg_scope([slim.conv2d], same_fn=same_fn, space_to_batch=True),
        ):
            feature_maps = build_network(network, tf.cast(inputs, recipe.precision), True)
        if is_repeated:  # a copy changes neither the batch's statistics nor the gradients
            feature_maps = [values[:1] for values in feature_maps]
        heads, size = [head.layer for head in network.heads], tf.shape(pixels)[2:0:-1]
        loss = detection_loss(
            feature_maps, heads, size, boxes, classes, recipe.loss, check_labels=False
        )

        learning = [it for it in tf.trainable_variables() if it.op.name not in frozen]
        gradients = tf.gradients(loss.total, learning, unconnected_gradients="zero")
        values = [tf.stack(loss), *map(tf.convert_to_tensor, gradients)]
        statistics = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
        before_heads = {head_at - 1 for head_at, it in enumerate(network.layers) if it in heads}
        outputs = {names[0] for conv, names in convolutions if conv.position in before_heads}
        self._optimiser = Optimiser(learning, outputs, recipe)

        self._sums = []
        if recipe.accumulate > 1:
            self._sums = [tf.Variable(tf.zeros(value.shape), trainable=False) for value in values]
            pairs = list(zip(self._sums, values, strict=True))
            self._gather = tf.group(statistics, [total.assign_add(value) for total, value in pairs])
            values = [(total + value) / recipe.accumulate for total, value in pairs]

        moving = [it for it in tf.model_variables() if not it.trainable and it.op.name not in fixed]
        moving = moving if self._strategy.cluster.workers > 1 else []
        with tf.control_dependencies(statistics):
            means = self._strategy.mean([*values, *(variable.read_value() for variable in moving)])
        self._losses, *gradients = means[: len(values)]
        with tf.control_dependencies([*statistics, *means]):
            shared = zip(moving, means[len(values) :], strict=True)
            self._train = tf.group(
                self._optimiser.apply(gradients, self._rate, self._step.assign_add(1)),
                [variable.assign(mean) for variable, mean in shared],
                [total.assign(tf.zeros(total.shape)) for total in self._sums],
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.ResourceExhaustedError:
            raise MemoryError from None
        except tf.errors.OpError as error:
            if self._loading_error:
                raise self._loading_error from None
            if self._recipe.precision == "bfloat16" and "bfloat16" in error.message.lower():
                raise InputError(
                    "this processor cannot train in bfloat16; use --precision float32"
                ) from error
            is_remote = isinstance(error, _LOST_WORKER) or "ops is aborted" in error.message
            if self._strategy.cluster.workers > 1 and is_remote:
                raise InputError(
                    "lost touch with another worker, whose own output says why; start all of them "
                    "again with --resume"
                ) from error
            raise

    def _run(self, fetches: Any, feed: Mapping[tf.Tensor, float]) -> Any:
        return self._strategy.wait_for(lambda: self._session.run(fetches, feed))

    def check_agreement(self, identity: str) -> None:
        """Wait for the other workers, and refuse unless they have the same `identity`."""
        mark = zlib.crc32(identity.encode()) % 2**16  # small enough for sums to be exact
        with self._explained():
            mean = self._run(self._mean_mark, {self._mark: mark})
        if abs(mean - mark) > 0.01:
            raise InputError(
                "the workers differ in their data, settings or weights; give all the same command"
            )

    def take_step(self, step: int) -> Floats:
        """Return the total loss and its three terms. `step` counts from 1."""
        with self._explained():
            for _ in range(self._recipe.accumulate - 1):
                self._session.run(self._gather)
            feed = {self._rate: self._recipe.rate(step)}
            losses = self._run([self._losses, self._train], feed)[0]
            self._average_up_to(step)
            return np.asarray(losses)

    def _average_up_to(self, step: int) -> None:
        if self._averaged_step != step:
            self._averaged_step = step
            self._average.update(self._session, step)

    def steps_taken(self) -> int:
        """After an interruption, which may have come between a step and its averaging."""
        self._average_up_to(step := int(self._session.run(self._step)))
        return step

    def run(self, batch: Floats) -> list[Floats]:
        """The averaged model's feature maps, as inference gives them."""
        fed = batch.repeat(least_batch(), axis=0) if len(batch) == 1 else batch
        maps = self._session.run(self._feature_maps, {self._inputs: fed})
        return [values[: len(batch)] for values in maps]

    def model(self, averaged: bool = False) -> Model:
        variables = self._averages if averaged else self._weights
        weights = [
            ConvWeights(kernel, bias, BatchNorm(*statistics) if statistics else None)
            for kernel, bias, *statistics in self._session.run(variables)
        ]
        return Model(self._description, weights)

    def state(self) -> State:
        return dict(self._session.run({it.op.name: it for it in self._slots}))

    def close(self) -> None:
        # Among workers, closing would wait for a step that can no longer end.
        if not self._strategy.is_waiting:
            self._session.close()
