"""What every stored model says about itself, so that one file is all a user needs."""

import json
from dataclasses import dataclass

from ..darknet.cfg import parse_cfg
from ..darknet.cfg_writer import format_cfg
from ..darknet.network import Network
from ..detection.placement import RESIZE_MODES
from ..detection.postprocess import DEFAULT_IOU, DEFAULT_SCORE
from ..support.errors import InputError
from ..support.files import PathName
from ..support.versions import FORMAT_VERSION, check_format_version
from .formats import KINDS, PRECISIONS

# The key under which a file's own metadata holds the description.
METADATA_KEY = "yolov3_slim"
INPUT_NAME = "inputs"


@dataclass(frozen=True)
class Description:
    network: Network  # as it was trained, even where the file has batch norm folded
    names: tuple[str, ...]
    resize: str = "letterbox"
    kind: str = "heads"
    precision: str = "float32"
    tuned: bool = False  # whether the stored graph has been through the CPU rewrites
    # What a graph of kind `detections` applies when another program runs it.
    score: float = DEFAULT_SCORE
    iou: float = DEFAULT_IOU
    max_detections: int | None = None  # of a file whose outputs have a fixed length

    def __post_init__(self) -> None:
        network = self.network
        require_detector(network)
        if len(self.names) != network.classes:
            raise InputError(f"{len(self.names)} names for {network.classes} classes")
        for name, value, allowed in (
            ("resize", self.resize, RESIZE_MODES),
            ("kind", self.kind, KINDS),
            ("precision", self.precision, PRECISIONS),
        ):
            if value not in allowed:
                raise InputError(f"{name} is {value!r}; expected {' or '.join(allowed)}")

        if self.kind == "detections":
            self.require_picture_input()

    @property
    def is_plain(self) -> bool:
        """Whether the file's kernels are the trained ones."""
        return self.precision == "float32" and not self.tuned

    def require_picture_input(self) -> None:
        if (channels := self.network.channels) not in (1, 3):
            raise InputError(
                f"takes {channels} channels, and pictures give 1 or 3; freeze it with --kind heads "
                "and feed it your own arrays",
                self.network.source,
            )

    def to_json(self, **further: object) -> str:
        network = self.network
        last = network.heads[-1].layer
        stored = {
            "format_version": FORMAT_VERSION,
            "kind": self.kind,
            "precision": self.precision,
            "tuned": self.tuned,
            "score_threshold": self.score,
            "iou_threshold": self.iou,
            "max_detections": self.max_detections,
            "resize": self.resize,
            "names": self.names,
            # From here to the cfg, for readers that have no cfg parser.
            "width": network.size.width,
            "height": network.size.height,
            "channels": network.channels,
            "nms_kind": last.nms_kind,
            "beta_nms": last.beta_nms,
            "heads": [
                {
                    "name": head.name,
                    "type": head.layer.section,
                    "anchors": head.anchors,
                    "mask": head.layer.mask,
                    "scale_x_y": head.layer.scale_x_y,
                    "new_coords": head.layer.new_coords,
                }
                for head in network.heads
            ],
            "cfg": format_cfg(network),
            **further,
        }
        return json.dumps(stored, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str | bytes, file: PathName) -> "Description":
        try:
            stored = json.loads(text)
            check_format_version(stored["format_version"], file)
            return cls(
                parse_cfg(stored["cfg"], f"the cfg inside {file}", notes=False),
                tuple(str(name) for name in stored["names"]),
                stored["resize"],
                stored["kind"],
                stored["precision"],
                stored["tuned"],
                float(stored.get("score_threshold", DEFAULT_SCORE)),
                float(stored.get("iou_threshold", DEFAULT_IOU)),
                stored.get("max_detections"),
            )
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise InputError("its description is damaged; make the file again", file) from None


def require_detector(network: Network) -> None:
    if not network.heads:
        raise InputError(
            "has no [yolo] or other head, so it cannot detect; a classifier or backbone can only "
            "start `yolov3 train`",
            network.source,
            network.layers[-1].line,
        )
