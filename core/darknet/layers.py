"""One record per kind of Darknet layer. Each knows the shape that it gives.

References to other layers are absolute indices. Inputs that do not fit raise ValueError.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import ClassVar, NamedTuple

ACTIVATIONS = (
    *("leaky", "linear", "relu", "logistic", "mish", "swish"),
    *("relu6", "tanh", "elu", "selu", "gelu", "hard_mish"),
)
NMS_KINDS = ("default", "greedynms", "diounms")
BATCH_NORM_EPSILON = 1e-5
LEAKY_SLOPE = 0.1
MAX_WINDOW = 512

Anchors = tuple[tuple[float, float], ...]


class Shape(NamedTuple):
    height: int
    width: int
    channels: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}x{self.channels}"


@dataclass(frozen=True, kw_only=True)
class Layer:
    section: ClassVar[str]  # its name in a cfg

    line: int = field(default=0, compare=False)
    # The section's keys that only matter in training, as written.
    training: Mapping[str, str] = field(default_factory=dict, compare=False)

    def inputs(self, position: int) -> tuple[int, ...]:
        """The layers that this one reads when it stands at `position`; -1 is the picture."""
        return (position - 1,)

    @property
    def shrinks_by(self) -> Fraction:
        """The factor between the sides of its input and of its output."""
        return Fraction(getattr(self, "stride", 1))

    def shape(self, previous: Shape, earlier: Sequence[Shape]) -> Shape:
        return previous


def slide(over: Shape, size: int, stride: int, total_padding: int, channels: int) -> Shape:
    if max(size, stride, total_padding) > MAX_WINDOW:
        raise ValueError(f"size, stride or padding is past the limit of {MAX_WINDOW}")
    height, width = ((side + total_padding - size) // stride + 1 for side in over[:2])
    if min(height, width) < 1:
        raise ValueError(f"a window of {size} does not fit its input of {over}")
    return Shape(height, width, channels)


def _require_same_area(shapes: Sequence[Shape]) -> None:
    if len({shape[:2] for shape in shapes}) > 1:
        raise ValueError(f"cannot join maps of {' and '.join(map(str, shapes))}")


@dataclass(frozen=True)
class Convolutional(Layer):
    section = "convolutional"

    filters: int
    size: int
    stride: int = 1
    padding: int = 0  # on each side
    groups: int = 1
    batch_normalize: bool = False
    activation: str = "linear"
    dilation: int = 1  # spreads the window and the padding alike

    def is_depthwise(self, input_channels: int) -> bool:
        return 1 < self.groups == input_channels

    def shape(self, previous: Shape, earlier: Sequence[Shape]) -> Shape:
        if self.dilation > 1 and 2 * self.padding != self.size - 1:
            raise ValueError("dilation needs an odd size and pad=1, as Darknet assumes")
        if self.size * self.dilation > MAX_WINDOW:
            raise ValueError(f"size times dilation is past the limit of {MAX_WINDOW}")
        if previous.channels % self.groups or self.filters % self.groups:
            raise ValueError(
                f"groups={self.groups} must divide both the {previous.channels} input channels "
                f"and filters={self.filters}"
            )
        return slide(previous, self.size, self.stride, 2 * self.padding, self.filters)


@dataclass(frozen=True)
class Maxpool(Layer):
    section = "maxpool"

    size: int
    stride: int
    padding: int  # both sides together

    def shape(self, previous: Shape, earlier: Sequence[Shape]) -> Shape:
        return slide(previous, self.size, self.stride, self.padding, previous.channels)


@dataclass(frozen=True)
class Avgpool(Layer):
    section = "avgpool"

    def shape(self, previous: Shape, earlier: Sequence[Shape]) -> Shape:
        return Shape(1, 1, previous.channels)


@dataclass(frozen=True)
class Upsample(Layer):
    section = "upsample"

    stride: int = 2
    scale: float = 1.0

    @property
    def shrinks_by(self) -> Fraction:
        return Fraction(1, self.stride)

    def shape(self, previous: Shape, earlier: Sequence[Shape]) -> Shape:
        return Shape(previous.height * self.stride, previous.width * self.stride, previous.channels)


@dataclass(frozen=True)
class Reorg(Layer):
    """YOLOv2's. It gives the shape of space-to-depth, but not that order."""

    section = "reorg"

    stride: int
    reverse: bool = False

    @property
    def shrinks_by(self) -> Fraction:
        return Fraction(1, self.stride) if self.reverse else Fraction(self.stride)

    @property
    def scrambles(self) -> bool:
        """Whether Darknet reads the map as another shape, so that pixels leave their places."""
        return isinstance(self, Reorg3d) == self.reverse

    def shape(self, previous: Shape, earlier: Sequence[Shape]) -> Shape:
        factor = self.shrinks_by
        sides = (previous.height / factor, previous.width / factor, previous.channels * factor**2)
        groups = self.stride ** (2 * (self.scrambles + self.reverse))
        if previous.channels % groups or any(side.denominator > 1 for side in sides):
            raise ValueError(f"stride={self.stride} does not divide its input of {previous} evenly")
        return Shape(*map(int, sides))


@dataclass(frozen=True)
class Reorg3d(Reorg):
    """Space-to-depth."""

    section = "reorg3d"


@dataclass(frozen=True)
class Route(Layer):
    section = "route"

    sources: tuple[int, ...]
    groups: int = 1
    group_id: int = 0

    def inputs(self, position: int) -> tuple[int, ...]:
        return self.sources

    def shape(self, previous: Shape, earlier: Sequence[Shape]) -> Shape:
        parts = [earlier[source] for source in self.sources]
        _require_same_area(parts)
        if any(part.channels % self.groups for part in parts):
            raise ValueError(f"groups={self.groups} must divide the channels of every routed layer")
        return parts[0]._replace(channels=sum(part.channels for part in parts) // self.groups)


@dataclass(frozen=True)
class Shortcut(Layer):
    section = "shortcut"

    sources: tuple[int, ...]
    activation: str = "linear"

    def inputs(self, position: int) -> tuple[int, ...]:
        return (position - 1, *self.sources)

    def shape(self, previous: Shape, earlier: Sequence[Shape]) -> Shape:
        _require_same_area([previous, *(earlier[source] for source in self.sources)])
        return previous


@dataclass(frozen=True)
class ScaleChannels(Layer):
    section = "scale_channels"

    source: int
    activation: str = "linear"

    def inputs(self, position: int) -> tuple[int, ...]:
        return (position - 1, self.source)

    def shape(self, previous: Shape, earlier: Sequence[Shape]) -> Shape:
        scaled = earlier[self.source]
        if previous != Shape(1, 1, scaled.channels):
            raise ValueError(f"expected 1x1x{scaled.channels} scales before it, not {previous}")
        return scaled


@dataclass(frozen=True)
class Sam(Layer):
    """The previous layer times another, element by element."""

    section = "sam"

    source: int
    activation: str = "linear"

    def inputs(self, position: int) -> tuple[int, ...]:
        return (position - 1, self.source)

    def shape(self, previous: Shape, earlier: Sequence[Shape]) -> Shape:
        if previous != earlier[self.source]:
            raise ValueError(f"cannot multiply maps of {previous} and {earlier[self.source]}")
        return previous


@dataclass(frozen=True)
class Dropout(Layer):
    """The identity at inference."""

    section = "dropout"


@dataclass(frozen=True)
class Softmax(Layer):
    """Ends a classifier. Such a network can be inspected or lend its backbone, but not detect."""

    section = "softmax"


@dataclass(frozen=True)
class DetectionLayer(Layer):
    """A head. `detection.decode` says what the values of each kind mean."""

    box_values: ClassVar[int] = 4  # of each anchor, before its objectness and classes
    anchors_in_cells: ClassVar[bool] = False

    classes: int
    anchors: Anchors  # all of the model's, in network pixels unless in cells
    mask: tuple[int, ...]
    scale_x_y: float = 1.0
    new_coords: bool = False
    nms_kind: str = "default"
    beta_nms: float = 0.6

    @property
    def own_anchors(self) -> Anchors:
        return tuple(self.anchors[index] for index in self.mask)

    @property
    def values_per_anchor(self) -> int:
        return self.box_values + 1 + self.classes

    @property
    def channels(self) -> int:
        return len(self.mask) * self.values_per_anchor

    def shape(self, previous: Shape, earlier: Sequence[Shape]) -> Shape:
        if previous.channels != self.channels:
            raise ValueError(
                f"classes={self.classes} with {len(self.mask)} anchors needs "
                f"filters={self.channels} in the layer before it, which has {previous.channels}"
            )
        return previous


@dataclass(frozen=True)
class Yolo(DetectionLayer):
    section = "yolo"


@dataclass(frozen=True)
class GaussianYolo(DetectionLayer):
    section = "Gaussian_yolo"
    box_values = 8


@dataclass(frozen=True)
class Region(DetectionLayer):
    """YOLOv2's head. Its mask is every anchor."""

    section = "region"
    anchors_in_cells = True

    softmax: bool = True
