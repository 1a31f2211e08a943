"""AdamW and Darknet's SGD, with a state that is plain named variables."""

import tensorflow.compat.v1 as tf

from .recipe import Recipe

_SQUARES_DECAY = 0.99
_EPSILON = 1e-8
# Kernels of this root mean square learn at the stated rate under AdamW.
_USUAL_SPREAD = 0.05
_LEAST_SPREAD = 1e-3


def slot(variable: tf.Variable, name: str, value: tf.Tensor | None = None) -> tf.Variable:
    value = tf.zeros(variable.shape) if value is None else value
    return tf.Variable(value, trainable=False, name=f"{variable.op.name}/{name}")


class Optimiser:
    """Create it outside any control dependency, and initialise its state after the weights."""

    def __init__(self, variables: list[tf.Variable], outputs: set[str], recipe: Recipe) -> None:
        """`outputs` names the kernels of the output layers."""
        self._variables, self._recipe = variables, recipe
        self._velocities = [slot(variable, "velocity") for variable in variables]
        self._squares, self._paces = [], []
        if recipe.optimizer == "adamw":
            self._squares = [slot(variable, "squares") for variable in variables]
            self._paces = [
                slot(variable, "pace", self._pace(variable, variable.op.name in outputs))
                for variable in variables
            ]
        self.state = [*self._velocities, *self._squares, *self._paces]

    @staticmethod
    def _pace(variable: tf.Variable, is_output: bool) -> tf.Tensor:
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
                        lr=rate * self._paces[index],
                        beta1=momentum,
                        beta2=_SQUARES_DECAY,
                        epsilon=_EPSILON,
                        grad=gradient,
                    )
            updates.append(update)
        return tf.group(updates)
