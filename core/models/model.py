"""A model in memory: the form that every file is read into and written from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..darknet.cfg import read_cfg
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


class ModelOptions(NamedTuple):
    """What a user may add to a model's file, or change in it. None leaves the file's own."""

    cfg: PathName | None = None
    names: PathName | None = None
    anchors: AnchorSource | None = None
    size: Size | int | str | None = None
    resize: str | None = None

    @property
    def files(self) -> list[PathName]:
        """Whichever of these may be files, and so must not be written over."""
        return [str(value) for value in (self.cfg, self.names, self.anchors) if value is not None]

    def apply(self, description: Description) -> Description:
        network, names = description.network, description.names
        if self.anchors is not None:
            network = network.with_anchors(read_anchors(self.anchors))
        if self.size is not None:
            network = network.with_size(Size.parse(self.size))
        if self.names is not None:
            names = read_names(self.names, network.classes)
        return replace(
            description, network=network, names=names, resize=self.resize or description.resize
        )

    def apply_to_stored(self, description: Description, file: PathName) -> Description:
        """As `apply`, for a file that holds its own cfg."""
        if self.cfg is not None and read_cfg(self.cfg).layers != description.network.layers:
            raise InputError(f"has its own cfg, which differs from {self.cfg}; drop --cfg", file)
        return self.apply(description)


NO_OPTIONS = ModelOptions()


def describe_network(network: Network) -> Description:
    """The description of a network that came with no names."""
    is_coco = network.classes == COCO_CLASSES
    names = COCO_NAMES if is_coco else placeholder_names(network.classes)
    resize = "stretch" if network.training.get("letter_box") == "0" else "letterbox"
    return Description(network, names, resize)
