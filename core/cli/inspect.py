"""`yolov3 inspect`"""

import argparse
import textwrap
from collections.abc import Sequence

from ..darknet import layers
from ..darknet.network import Network
from ..darknet.stock import stock_name
from ..darknet.text import format_anchors
from ..darknet.weights import ConvWeights
from ..models.checkpoint_files import variable_names
from ..models.description import INPUT_NAME, Description
from ..models.inspection import Inspection, inspect_model
from ..models.onnx_file import BLOB_NAME, row_names
from ..support.tables import format_table
from . import inspect_data, options

EXAMPLE = "yolov3 inspect yolov3.cfg --size 416 --layers"

Facts = list[tuple[str, str]]
_Tensor = tuple[str, str, str, Sequence[object], str]  # side, name, type, shape, values
_NAMES_SHOWN = 1000
_LINE_WIDTH = 88


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", nargs="?", help="a .cfg, .weights, checkpoint or export"
    )
    parser.add_argument(
        "--layers", action="store_true", help="add a table of layers with parameters and FLOPs"
    )
    options.add_model_options(parser)
    inspect_data.add_arguments(parser)


def _network_facts(network: Network) -> Facts:
    kind = stock_name(network) or ("a detector" if network.heads else "a classifier or backbone")
    return [
        (
            "network",
            f"{kind}, {len(network.layers)} layers, {len(network.convolutions)} convolutions",
        ),
        ("input", str(network.input_shape)),
        ("parameters", f"{network.floats:,}"),
        ("work", f"{network.flops / 1e9:.2f} BFLOPs"),
    ]


def _detector_facts(description: Description) -> Facts:
    network, names = description.network, description.names
    shown = ", ".join(names[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "")
    last = network.heads[-1].layer
    first, *more = textwrap.wrap(f"{len(names)}: {shown}", _LINE_WIDTH)
    facts = [("classes", first), *(("", line) for line in more)]
    facts.append(("anchors", format_anchors(last.anchors) + " (in cells)" * last.anchors_in_cells))
    for number, (_, layer, grid, anchors) in enumerate(network.heads, start=1):
        parts = [f"mask {','.join(map(str, layer.mask))}", f"grid {grid}"]
        parts += [f"anchors {format_anchors(anchors)}"]
        parts += [f"[{layer.section}]"] * (not isinstance(layer, layers.Yolo))
        parts += [f"scale_x_y {layer.scale_x_y:g}"] * (layer.scale_x_y != 1)
        parts += ["new_coords"] * layer.new_coords
        facts.append((f"head {number}", "; ".join(parts)))
    return [*facts, ("resize", description.resize), ("nms", last.nms_kind)]


def _tensors(description: Description) -> Sequence[_Tensor]:
    network, most = description.network, description.max_detections
    height, width, channels = network.input_shape
    colours = f"{'grey' if channels == 1 else 'RGB'}, 0..1"
    if description.kind == "heads":
        return [("in", INPUT_NAME, "float32", ("batch", *network.input_shape), colours)] + [
            (
                *("out", name, "float32", ("batch", grid.height, grid.width, layer.channels)),
                "0..1" if layer.new_coords else "logits",
            )
            for name, layer, grid, _ in network.heads
        ]
    if description.kind == "opencv":
        sizes = f"{colours}; sides are multiples of {network.stride}"
        row = f"centre, size, objectness, class scores (0 up to {description.score:g})"
        return [("in", BLOB_NAME, "float32", ("batch", channels, "height", "width"), sizes)] + [
            ("out", name, "float32", ("n", 5 + network.classes), row) for name in row_names(network)
        ]
    inputs: list[_Tensor] = [
        ("in", "images", "uint8", ("batch", "height", "width", 3), "RGB, 0..255, any size"),
        ("in", "score_threshold", "float32", (), f"0..1, optional ({description.score})"),
        ("in", "iou_threshold", "float32", (), f"0..1, optional ({description.iou})"),
    ]
    shape, scores = (1, most) if most else ("batch", "n"), "0..1, falling"
    if most:
        inputs = [("in", "images", "uint8", (1, height, width, 3), "RGB, 0..255")]
        scores = f"above {description.score}, falling; after NMS at {description.iou}"
    return [
        *inputs,
        ("out", "boxes", "float32", (*shape, 4), "x0, y0, x1, y1 in the picture's pixels"),
        ("out", "scores", "float32", shape, scores),
        ("out", "classes", "int32", shape, f"0..{network.classes - 1}"),
        ("out", "num_detections", "int32", shape[:1], f"0..{shape[1]}; later rows are padding"),
    ]


def _tensor_table(description: Description) -> str:
    return format_table(
        ("", "tensor", "type", "shape", "values"),
        [
            (side, name, dtype, f"[{', '.join(map(str, shape))}]", values)
            for side, name, dtype, shape, values in _tensors(description)
        ],
    )


def _detail(layer: layers.Layer) -> str:
    match layer:
        case layers.Convolutional():
            groups = f" groups {layer.groups}" * (layer.groups > 1)
            groups += f" dilation {layer.dilation}" * (layer.dilation > 1)
            norm = " bn" * layer.batch_normalize
            return f"{layer.size}x{layer.size}/{layer.stride}{groups}{norm} {layer.activation}"
        case layers.Maxpool():
            return f"{layer.size}x{layer.size}/{layer.stride}"
        case layers.Upsample():
            return f"x{layer.stride}"
        case layers.Route() | layers.Shortcut():
            return f"from {','.join(map(str, layer.sources))}"
        case layers.Reorg():
            return f"/{layer.stride}" + " reverse" * layer.reverse
        case layers.ScaleChannels() | layers.Sam():
            return f"from {layer.source}"
        case layers.DetectionLayer():
            return f"mask {','.join(map(str, layer.mask))}"
    return ""


def _layer_table(network: Network, weights: Sequence[ConvWeights]) -> str:
    rows: list[list[object]] = [
        [position, layer.section, _detail(layer), shape, "", "", "", ""]
        for position, (layer, shape) in enumerate(zip(network.layers, network.shapes, strict=True))
    ]
    for conv, names in zip(network.convolutions, variable_names(network), strict=True):
        rows[conv.position][4:7] = f"{conv.floats:,}", f"{conv.flops / 1e9:.3f}", names[0]
    for conv, (kernel, *_) in zip(network.convolutions, weights, strict=False):
        rows[conv.position][7] = f"{kernel.min():.3g}..{kernel.max():.3g}"
    titles = ("", "layer", "", "output", "parameters", "BFLOPs", "variable")
    return format_table((*titles, "values" if weights else ""), rows, right=(0, 3, 4, 5))


def _file_facts(found: Inspection) -> Facts:
    file, network, description = found[:3]
    facts = [("file", f"{file.path} ({file.format.title})")]
    if header := found.header:
        version = ".".join(map(str, header.version))
        facts.append(("header", f"version {version}, trained on {header.images_seen:,} images"))
    if found.backbone_of:
        held = f"only the first {len(network.convolutions)} convolutions of {found.backbone_of}"
        facts.append(("holds", held))
    elif description is None and network.heads:
        facts += [("classes", str(network.classes)), ("anchors", "unknown; add --cfg or --anchors")]
    elif description and file.format.can_be_tuned:
        tuned = ", tuned for the CPU" * description.tuned
        facts.append(("graph", f"{description.kind}, {description.precision}{tuned}"))
    return facts


def run(arguments: argparse.Namespace) -> int:
    if inspect_data.is_asked_for(arguments):
        return inspect_data.run(arguments)
    found = inspect_model(arguments.file, **options.model_keywords(arguments))
    network, description = found.network, found.description
    facts = _file_facts(found) + _network_facts(network)
    print(format_table((), facts + (_detector_facts(description) if description else [])))
    if description:
        print(f"\n{_tensor_table(description)}")
    if arguments.layers:
        print(f"\n{_layer_table(network, found.weights)}")
    return 0
