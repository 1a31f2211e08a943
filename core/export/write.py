"""From a model and a plan to files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..detection.resize import network_input
from ..media.images import load_pixels
from ..models.description import Description
from ..models.loading import load_model
from ..models.locate import Format, ModelFile
from ..models.model import Model, ModelOptions
from ..models.pb_file import PbFile, read_pb
from ..support.errors import InputError
from ..support.files import PathName
from ..support.outputs import OutputGuard, check_folder, staged_files
from ..support.progress import progress
from .darknet import fold_batch_norm, write_darknet
from .plan import SAVED_MODEL_FILE, Plan

if TYPE_CHECKING:
    from tensorflow.compat.v1 import GraphDef

    from .comparison import Comparison

MOST_PICTURES = 100


def spread_out(pictures: Sequence[str]) -> list[str]:
    """At most MOST_PICTURES, evenly spaced, since neighbours in a dataset are often alike."""
    count = min(len(pictures), MOST_PICTURES)
    return [pictures[index * len(pictures) // count] for index in range(count)]


def check_target(output: PathName, plan: Plan, guard: OutputGuard) -> None:
    """Refuse an output that cannot be written, or that would cost the user a file."""
    path = Path(output)
    if plan.format == "savedmodel":
        check_folder(path)
        if {file.name for file in path.glob("[!.]*")} - {SAVED_MODEL_FILE}:
            raise InputError("holds other files; give the SavedModel a folder of its own", path)
        path /= SAVED_MODEL_FILE
    guard.check(path)
    if plan.format == "darknet":
        guard.check(*(path.resolve().with_suffix(suffix) for suffix in (".cfg", ".names")))


def load_source(file: ModelFile, options: ModelOptions, plan: Plan) -> Model | PbFile:
    """A tuned or bfloat16 graph has lost its weights, but can be passed on as it is."""
    if file.format in (Format.PB, Format.SAVED_MODEL) and plan.format != "darknet":
        stored = read_pb(file)
        own = stored.description
        wanted = options.apply_to_stored(own, file.path)
        is_rewritten = own.tuned or own.precision != "float32"
        fits = (own.precision, own.network.size) == (plan.precision, wanted.network.size)
        if is_rewritten and fits:
            return replace(stored, description=wanted)
    return load_model(file, options)


def _heads(source: Model | PbFile, plan: Plan) -> tuple["GraphDef", Description]:
    from ..graph.freeze import describe_graph, heads_graph
    from ..graph.nodes import to_graph_def
    from .bfloat16 import to_bfloat16
    from .tuned import tune_graph

    own = source.description
    description = replace(
        own,
        kind=plan.kind,
        precision=plan.precision,
        score=own.score if plan.score is None else plan.score,
        iou=own.iou if plan.iou is None else plan.iou,
    )
    if isinstance(source, PbFile):
        heads = to_graph_def(source.heads.values())
        describe_graph(heads, description)
        return heads, description
    heads = heads_graph(source)
    if plan.precision == "bfloat16":
        return to_bfloat16(heads, description), description
    return tune_graph(heads, description) if plan.tuned else (heads, description)


def _content(source: Model | PbFile, plan: Plan, pictures: Sequence[str]) -> bytes:
    from ..graph.freeze import add_detections, keep_output_names

    heads, description = _heads(source, plan)
    match plan.format:
        case "savedmodel":
            from .saved_model import to_saved_model

            return to_saved_model(heads, description)
        case "onnx":
            from .onnx import to_onnx

            return to_onnx(heads, description)
        case "tflite":
            from .int8.quantise import quantise
            from .tflite import to_lite_model

            lite, network = to_lite_model(heads, description), description.network
            if plan.precision == "int8":
                fit = (network.size, description.resize, network.channels)
                canvases = (
                    network_input(load_pixels(picture), *fit)[0]
                    for picture in progress(pictures, "calibrating")
                )
                quantise(lite, description, canvases, len(pictures))
            return lite.to_bytes(description)
    if plan.kind == "detections":
        add_detections(heads, description)
    else:
        keep_output_names(heads, description)
    return bytes(heads.SerializeToString())


def export_model(
    model: Model | PbFile, output: PathName, plan: Plan, pictures: Sequence[str] = ()
) -> "Comparison | None":
    """Write the model. In reduced precision, first compare it with float32 on the pictures."""
    if plan.format == "darknet" and isinstance(model, Model):
        write_darknet(fold_batch_norm(model) if plan.fold_batch_norm else model, output)
        return None
    if plan.kind == "detections" or plan.precision != "float32":
        model.description.require_picture_input()
    content = _content(model, plan, pictures)
    # A server may be watching for a new folder, which must then appear with its file in it.
    is_new_folder = plan.format == "savedmodel" and not Path(output).exists()
    if plan.format == "savedmodel" and not is_new_folder:
        output = Path(output, SAVED_MODEL_FILE)
    with staged_files(output, replaceable=True) as stage:
        if is_new_folder:
            stage.mkdir()
            stage /= SAVED_MODEL_FILE
        stage.write_bytes(content)
        del content
        if plan.precision == "float32" or isinstance(model, PbFile):
            return None
        from .comparison import compare

        return compare(model, stage, pictures)
