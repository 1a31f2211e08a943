"""A model in memory: the form that every file is read into and written from."""

import os
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypedDict

from ..darknet.cfg import read_cfg
from ..darknet.layers import NMS_KINDS
from ..darknet.network import Network
from ..darknet.stock import COCO_CLASSES, COCO_NAMES
from ..darknet.text import AnchorSource, placeholder_names, read_anchors, read_names
from ..darknet.weights import ConvWeights
from ..support.errors import InputError
from ..support.files import PathName
from ..support.size import Size
from .description import Description


@dataclass(frozen=True, eq=False)
class Model:
    description: Description
    weights: Sequence[ConvWeights] = field(repr=False)  # one per convolution, in cfg order
    resize_reason: str = ""  # where the file did not simply store the mode


class ModelKeywords(TypedDict, total=False):
    """`ModelOptions`, as the public functions take them."""

    cfg: PathName | None
    names: PathName | Sequence[str] | None
    anchors: AnchorSource | None
    size: Size | int | str | None
    resize: str | None
    nms: str | None


class ModelOptions(NamedTuple):
    """What a user may add to a model's file, or change in it. None leaves the file's own."""

    cfg: PathName | None = None
    names: PathName | Sequence[str] | None = None
    anchors: AnchorSource | None = None
    size: Size | int | str | None = None
    resize: str | None = None
    nms: str | None = None

    @property
    def files(self) -> list[PathName]:
        """Whichever of these may be files, and so must not be written over."""
        given = (self.cfg, self.names, self.anchors)
        return [value for value in given if isinstance(value, str | os.PathLike)]

    def apply(self, description: Description) -> Description:
        network, names = description.network, description.names
        if self.anchors is not None:
            network = network.with_anchors(read_anchors(self.anchors))
        if self.size is not None:
            network = network.with_size(Size.parse(self.size))
        if self.nms is not None:
            if self.nms not in NMS_KINDS:
                raise InputError(f"nms is {self.nms!r}; expected {' or '.join(NMS_KINDS)}")
            network = network.with_nms(self.nms)
        if self.names is not None:
            names = given_names(self.names, network.classes)
        return replace(
            description, network=network, names=names, resize=self.resize or description.resize
        )

    def apply_to_stored(self, description: Description, file: PathName) -> Description:
        """As `apply`, for a file that holds its own cfg."""
        if self.cfg is not None and read_cfg(self.cfg).layers != description.network.layers:
            raise InputError(f"has its own cfg, which differs from {self.cfg}; drop --cfg", file)
        return self.apply(description)

    def apply_to_finished(self, stored: Description, file: PathName) -> Description:
        """As `apply_to_stored`, for a file that cannot be built again at another size."""
        description = self.apply_to_stored(stored, file)
        if (size := description.network.size) != stored.network.size:
            raise InputError(
                f"was exported at {stored.network.size} and runs at no other size; "
                f"export it again with --size {size}",
                file,
            )
        return description


NO_OPTIONS = ModelOptions()


def given_names(names: PathName | Iterable[str], classes: int | None = None) -> tuple[str, ...]:
    if isinstance(names, str | os.PathLike):
        return read_names(names, classes)
    is_ordered = isinstance(names, Iterable) and not isinstance(names, Set)
    listed = tuple(names) if is_ordered else (None,)
    if not all(isinstance(name, str) for name in listed):
        raise InputError("names must be a file's path, or a list of strings in the model's order")
    return tuple(map(str, listed))


def describe_network(network: Network, resize: str = "letterbox") -> Description:
    """The description of a network that came with no names. Its cfg may overrule `resize`."""
    is_coco = network.classes == COCO_CLASSES
    names = COCO_NAMES if is_coco else placeholder_names(network.classes)
    stated = {"0": "stretch", "1": "letterbox"}.get(network.training.get("letter_box", ""))
    return Description(network, names, stated or resize)
