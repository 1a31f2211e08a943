"""A whole network as data: its layers, their shapes, and the weights that they need."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from ..support.errors import InputError
from ..support.size import Size
from .layers import Anchors, Convolutional, DetectionLayer, Layer, Shape

# Far above real models: yolov4 at 1536x1536 has 162 layers, 64 M weights and 1.6 G activations.
MAX_LAYERS = 2000
MAX_SIDE = 8192
MAX_WEIGHTS = 500_000_000  # a GraphDef holds 2 GB
MAX_ACTIVATIONS = 4_000_000_000
MAX_LAYER_OUTPUT = 600_000_000


class Convolution(NamedTuple):
    """A convolutional layer in its place."""

    position: int  # among all layers
    layer: Convolutional
    kernel_shape: tuple[int, int, int, int]  # rows, columns, inputs per group, filters
    output: Shape
    input: Shape

    @property
    def floats(self) -> int:
        vectors = 4 if self.layer.batch_normalize else 1
        return math.prod(self.kernel_shape) + vectors * self.layer.filters

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.kernel_shape) * self.output.height * self.output.width


class Head(NamedTuple):
    """A detection layer in its place."""

    name: str
    layer: DetectionLayer
    grid: Size
    anchors: Anchors  # its own, in network pixels


@dataclass(frozen=True)
class Network:
    """Checked on creation, so a Network that exists can be built."""

    size: Size
    channels: int
    layers: tuple[Layer, ...]
    # The keys of [net] that only matter in training, as written.
    training: Mapping[str, str] = field(default_factory=dict, compare=False)
    source: str = field(default="the network", compare=False)  # its name in messages
    shapes: tuple[Shape, ...] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if len(self.layers) > MAX_LAYERS or max(self.size) > MAX_SIDE:
            raise InputError(
                f"{len(self.layers)} layers at {self.size} is past the limit of "
                f"{MAX_LAYERS} layers and {MAX_SIDE} pixels a side",
                self.source,
            )
        shapes: list[Shape] = []
        for layer in self.layers:
            try:
                shapes.append(layer.shape(shapes[-1] if shapes else self.input_shape, shapes))
            except ValueError as error:
                uneven = self.size.width % 32 or self.size.height % 32
                hint = f"; the size {self.size} is no multiple of 32" if uneven else ""
                raise InputError(f"{error}{hint}", self.source, layer.line) from None
        object.__setattr__(self, "shapes", tuple(shapes))
        self._refuse_absurd_memory()
        for head in self.heads:
            if head.layer.classes != self.classes:
                raise InputError(
                    f"classes={head.layer.classes}, but the first head has {self.classes}; "
                    "they must agree",
                    self.source,
                    head.layer.line,
                )

    def _refuse_absurd_memory(self) -> None:
        stored = {conv.position: conv.floats for conv in self.convolutions}
        weights = activations = 0
        for position, (layer, shape) in enumerate(zip(self.layers, self.shapes, strict=True)):
            weights += stored.get(position, 0)
            activations += math.prod(shape)
            for count, limit, what in (
                (weights, MAX_WEIGHTS, "weights up to here"),
                (math.prod(shape), MAX_LAYER_OUTPUT, "output values"),
                (activations, MAX_ACTIVATIONS, "activations up to here"),
            ):
                if count > limit:
                    raise InputError(
                        f"{count:,} {what} at {self.size} need too much memory (the limit is "
                        f"{limit:,}); check filters, size and stride",
                        self.source,
                        layer.line,
                    )

    @property
    def input_shape(self) -> Shape:
        return Shape(self.size.height, self.size.width, self.channels)

    @cached_property
    def convolutions(self) -> list[Convolution]:
        inputs = (self.input_shape, *self.shapes)
        return [
            Convolution(
                position,
                layer,
                (layer.size, layer.size, inputs[position].channels // layer.groups, layer.filters),
                self.shapes[position],
                inputs[position],
            )
            for position, layer in enumerate(self.layers)
            if isinstance(layer, Convolutional)
        ]

    @cached_property
    def heads(self) -> list[Head]:
        heads: list[Head] = []
        for layer, shape in zip(self.layers, self.shapes, strict=True):
            if isinstance(layer, DetectionLayer):
                grid, anchors = Size(shape.width, shape.height), layer.own_anchors
                if layer.anchors_in_cells:
                    across, down = self.size.width / grid.width, self.size.height / grid.height
                    anchors = tuple((width * across, height * down) for width, height in anchors)
                heads.append(Head(f"feature_map_{len(heads) + 1}", layer, grid, anchors))
        return heads

    @property
    def classes(self) -> int:
        return self.heads[0].layer.classes if self.heads else 0

    @property
    def floats(self) -> int:
        return sum(conv.floats for conv in self.convolutions)

    @property
    def flops(self) -> int:
        return sum(conv.flops for conv in self.convolutions)

    @cached_property
    def stride(self) -> int:
        """What the input's sides must be multiples of, for every cell to lie over its pixels."""
        strides = {-1: Fraction(1)}
        for position, layer in enumerate(self.layers):
            strides[position] = strides[layer.inputs(position)[-1]] * layer.shrinks_by
        return math.lcm(*(stride.numerator for stride in strides.values()))

    @property
    def needed_layers(self) -> set[int]:
        """The positions that some head depends on. A frozen graph holds no others."""
        needed: set[int] = set()
        for position, layer in reversed(list(enumerate(self.layers))):
            if position in needed or isinstance(layer, DetectionLayer):
                needed.update((position, *layer.inputs(position)))
        return needed

    def with_size(self, size: Size) -> "Network":
        stride = self.stride
        if size != self.size and any(side % stride for side in size):
            lower = Size(*(max(side // stride, 1) * stride for side in size))
            upper = Size(*(math.ceil(side / stride) * stride for side in size))
            nearest = " or ".join(dict.fromkeys(map(str, (lower, upper))))
            raise InputError(
                f"the size {size} would misplace the boxes, since the network's stride of {stride} "
                f"does not divide it; use {nearest}"
            )
        return replace(self, size=size)

    def with_nms(self, kind: str) -> "Network":
        layers = (
            replace(layer, nms_kind=kind) if isinstance(layer, DetectionLayer) else layer
            for layer in self.layers
        )
        return replace(self, layers=tuple(layers))

    def without_batch_norm(self) -> "Network":
        """The network that folded weights belong to."""
        layers = (
            replace(layer, batch_normalize=False) if isinstance(layer, Convolutional) else layer
            for layer in self.layers
        )
        return replace(self, layers=tuple(layers))

    def with_classes(self, classes: int) -> "Network":
        """Set the class count, and the filters of the convolution before each head to match."""
        layers = list(self.layers)
        for position, layer in enumerate(self.layers):
            if isinstance(layer, DetectionLayer):
                layers[position] = head = replace(layer, classes=classes)
                if isinstance(before := layers[position - 1], Convolutional):
                    layers[position - 1] = replace(before, filters=head.channels)
        return replace(self, layers=tuple(layers))

    def with_anchors(self, anchors: Anchors) -> "Network":
        """Replace the anchors with as many others. The masks stay."""
        for head in self.heads:
            if head.layer.anchors_in_cells:
                raise InputError(
                    f"the anchors of [{head.layer.section}] are in grid cells, and --anchors takes "
                    "pixels; change them in the cfg",
                    self.source,
                )
            if len(anchors) != len(head.layer.anchors):
                raise InputError(
                    f"{len(anchors)} anchors were given, but {self.source} takes "
                    f"{len(head.layer.anchors)} pairs of width and height"
                )
        layers = (
            replace(layer, anchors=anchors) if isinstance(layer, DetectionLayer) else layer
            for layer in self.layers
        )
        return replace(self, layers=tuple(layers))
