"""Named arrays into a network's convolutions, by order and shape, with none unaccounted for."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..darknet.network import Network
from ..darknet.stock import STOCK_MODELS, stock_network
from ..darknet.weights import BatchNorm, ConvWeights
from ..support.errors import InputError

# An array's part in its convolution, in the order of `ConvWeights.arrays`.
_PLAIN_ROLES = ("kernel", "bias")
_NORMALISED_ROLES = ("kernel", "beta", "gamma", "moving_mean", "moving_variance")
_NAMES_SHOWN = 4


def some_of(names: Sequence[str]) -> str:
    rest = len(names) - _NAMES_SHOWN
    shown = ", ".join(repr(name[:100])[1:-1] for name in names[:_NAMES_SHOWN])
    return f"{shown} and {rest} more" if rest > 0 else shown


@dataclass(frozen=True)
class StoredArrays:
    """What a file holds. Nothing is read until every shape has been found to fit."""

    file: Path
    shapes: Mapping[str, Sequence[int]]  # of every array in it
    convolutions: Sequence[Mapping[str, str]]  # in Darknet's order: each role's array
    training_state: Mapping[str, str]  # the arrays to leave out, and what each one is
    read: Callable[[str], Any]

    def require_all_placed(self, expected: str) -> None:
        placed = {name for conv in self.convolutions for name in conv.values()}
        if strays := sorted(self.shapes.keys() - placed - self.training_state.keys()):
            raise InputError(
                f"has no place in {expected} for {len(strays)} of its {len(self.shapes)} arrays "
                f"({some_of(strays)}); it is another model, or was saved together with one",
                self.file,
            )

    @property
    def left_out(self) -> str:
        """In words, and empty if every array is used."""
        counts = sorted(Counter(self.training_state.values()).items())
        return some_of([kind if count == 1 else f"{count} {kind}" for kind, count in counts])

    def _misfit(self, network: Network) -> str | None:
        held, needed = len(self.convolutions), len(network.convolutions)
        if held != needed:
            return f"it has {held} convolutions where {network.source} has {needed}"
        for conv, names in zip(network.convolutions, self.convolutions, strict=True):
            roles = _NORMALISED_ROLES if conv.layer.batch_normalize else _PLAIN_ROLES
            if names.keys() != set(roles):
                return (
                    f"the convolution of {min(names.values())} has {', '.join(sorted(names))} "
                    f"where {network.source} needs {', '.join(sorted(roles))}"
                )
            for role in roles:
                shape = list(conv.kernel_shape if role == "kernel" else conv.kernel_shape[3:])
                if (found := list(self.shapes[names[role]])) != shape:
                    return f"{names[role]} is {found} where {network.source} needs {shape}"
        return None

    def require_fit(self, network: Network) -> None:
        if misfit := self._misfit(network):
            raise InputError(f"{misfit}; these are two different models", self.file)

    def _kernel_shape(self, position: int) -> Sequence[int]:
        shape = self.shapes.get(self.convolutions[position].get("kernel", ""), ())
        return shape if len(shape) == 4 and all(shape) else (1, 1, 1, 1)

    def stock_network(self) -> Network:
        """The official model that these fit, with their channels and classes."""
        misfit = f"it has {len(self.convolutions)} convolutions"
        for stock in map(stock_network, STOCK_MODELS):
            if len(stock.convolutions) == len(self.convolutions):
                classes = max(self._kernel_shape(-1)[3] // len(stock.heads[-1].anchors) - 5, 1)
                try:
                    network = replace(stock, channels=self._kernel_shape(0)[2])
                    network = network.with_classes(classes)
                except InputError:
                    raise InputError("claims arrays too large for any model", self.file) from None
                if (found := self._misfit(network)) is None:
                    return network
                misfit = found
        raise InputError(
            f"fits none of {', '.join(STOCK_MODELS)}: {misfit}; if it was converted from another "
            "Darknet model, add that model's --cfg",
            self.file,
        )

    def bind(self, network: Network) -> list[ConvWeights]:
        self.require_fit(network)
        weights = []
        for names in self.convolutions:
            roles = _PLAIN_ROLES if "bias" in names else _NORMALISED_ROLES
            with np.errstate(over="ignore"):  # `fault` tells of it
                kernel, bias, *statistics = (
                    np.asarray(self.read(names[role]), np.float32) for role in roles
                )
            conv = ConvWeights(kernel, bias, BatchNorm(*statistics) if statistics else None)
            if conv.fault:
                raise InputError(
                    f"the layer of {names['kernel']} holds {conv.fault}; use an earlier checkpoint",
                    self.file,
                )
            weights.append(conv)
        return weights
