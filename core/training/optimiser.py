"""AdamW, Darknet's SGD and the weights' average, with a state that is plain named variables."""

from collections.abc import Sequence
from itertools import chain

import tensorflow.compat.v1 as tf

from .recipe import Recipe

_SQUARES_DECAY = 0.99
_EPSILON = 1e-8
# Kernels of this root mean square learn at the stated rate under AdamW.
_USUAL_SPREAD = 0.05
_LEAST_SPREAD = 1e-3
_STEPS_BETWEEN_AVERAGES = 8  # neighbouring steps differ too little to be worth a pass each
_MULTIPLIER_SLOT = "pace"  # as stored runs have it


def slot(variable: tf.Variable, name: str, value: tf.Tensor | None = None) -> tf.Variable:
    value = tf.zeros(variable.shape) if value is None else value
    return tf.Variable(value, trainable=False, name=f"{variable.op.name}/{name}")


class Optimiser:
    """Create it outside any control dependency, and initialise its state after the weights."""

    def __init__(self, variables: list[tf.Variable], outputs: set[str], recipe: Recipe) -> None:
        """`outputs` names the kernels of the output layers."""
        self._variables, self._recipe = variables, recipe
        self._velocities = [slot(variable, "velocity") for variable in variables]
        self._squares, self._rate_multipliers = [], []
        if recipe.optimizer == "adamw":
            self._squares = [slot(variable, "squares") for variable in variables]
            self._rate_multipliers = [
                slot(it, _MULTIPLIER_SLOT, self._rate_multiplier(it, it.op.name in outputs))
                for it in variables
            ]
        self.state = [*self._velocities, *self._squares, *self._rate_multipliers]

    @staticmethod
    def _rate_multiplier(variable: tf.Variable, is_output: bool) -> tf.Tensor:
        """Adam's steps have one size, while trained kernels differ in size a hundredfold.

        Scaling each kernel's rate by its own size lets one learning rate suit any starting model.
        """
        if is_output or variable.shape.rank == 1:
            return tf.constant(1.0)
        spread = tf.sqrt(tf.reduce_mean(tf.square(variable)))
        return tf.maximum(spread, _LEAST_SPREAD) / _USUAL_SPREAD

    def apply(self, gradients: list[tf.Tensor], rate: tf.Tensor, step: tf.Tensor) -> tf.Operation:
        """`step` counts from 1. Only kernels decay."""
        momentum, updates = self._recipe.momentum, []
        powers = [base ** tf.cast(step, tf.float32) for base in (momentum, _SQUARES_DECAY)]
        for index, (variable, gradient) in enumerate(zip(self._variables, gradients, strict=True)):
            decay = self._recipe.weight_decay if variable.shape.rank > 1 else 0
            velocity = self._velocities[index].handle
            if self._recipe.optimizer == "sgd":
                update = tf.raw_ops.ResourceApplyMomentum(
                    var=variable.handle,
                    accum=velocity,
                    lr=rate,
                    grad=gradient + decay * variable if decay else gradient,
                    momentum=momentum,
                )
            else:
                shrink = (
                    [variable.assign_sub(rate * decay * variable, read_value=False)]
                    if decay
                    else []
                )
                with tf.control_dependencies(shrink):
                    update = tf.raw_ops.ResourceApplyAdam(
                        var=variable.handle,
                        m=velocity,
                        v=self._squares[index].handle,
                        beta1_power=powers[0],
                        beta2_power=powers[1],
                        lr=rate * self._rate_multipliers[index],
                        beta1=momentum,
                        beta2=_SQUARES_DECAY,
                        epsilon=_EPSILON,
                        grad=gradient,
                    )
            updates.append(update)
        return tf.group(updates)


class MovingAverage:
    """An exponential moving average of the weights, batch-norm statistics included."""

    def __init__(
        self,
        weights: Sequence[Sequence[tf.Variable]],
        averages: Sequence[Sequence[tf.Variable]],
        recipe: Recipe,
    ) -> None:
        self._recipe = recipe
        self._pairs = list(zip(chain(*averages), chain(*weights), strict=True))
        self._pairs = self._pairs if recipe.ema else []
        self.state = [average for average, _ in self._pairs]
        self._gain = tf.placeholder(tf.float32, [])
        self._update = tf.group(
            [it.assign_sub(self._gain * (it - now), read_value=False) for it, now in self._pairs]
        )

    def update(self, session: tf.Session, step: int) -> None:
        """Early on it looks back over a tenth of the steps so far, so the start is soon gone."""
        periods = (_STEPS_BETWEEN_AVERAGES, self._recipe.save_every, self._recipe.steps)
        if self._pairs and any(step % period == 0 for period in periods):
            passed = min((step - 1) % period + 1 for period in periods)
            kept = min(self._recipe.ema, step / (step + 10)) ** passed
            session.run(self._update, {self._gain: 1 - kept})
