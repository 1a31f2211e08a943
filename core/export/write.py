"""From any model to a file for another program: converting, freezing and exporting."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..datasets.read import image_paths
from ..evaluation.consumers import InNumPy, as_consumer_would
from ..evaluation.verification import Verification, compare
from ..media.images import image_size
from ..models.description import Description
from ..models.formats import (
    CHECKPOINT,
    FROZEN,
    PB,
    SAVED_MODEL,
    SAVED_MODEL_FILE,
    SIDECAR_SUFFIX,
    WEIGHTS,
    Format,
    ModelFile,
)
from ..models.loading import ModelSource, find_model, load_model, model_files
from ..models.model import Model, ModelKeywords, ModelOptions
from ..models.pb_file import PbFile, read_pb
from ..support.errors import CannotRun, InputError, require_tensorflow
from ..support.files import PathName
from ..support.outputs import OutputGuard, check_folder, staged_files
from .options import ExportOptions, choose_format

if TYPE_CHECKING:
    from typing_extensions import Unpack

MOST_PICTURES = 100
_FEW_PICTURES = 10
_CHECKPOINT_PARTS = (".index", ".meta", ".data-00000-of-00001", SIDECAR_SUFFIX)

log = logging.getLogger(__name__)


class Written(NamedTuple):
    path: Path  # a checkpoint's prefix; a SavedModel's folder
    format: Format
    description: Description
    verification: Verification | None = None  # of reduced precision, against float32
    resize_reason: str = ""  # where the source did not store its resize mode


def spread_out(pictures: Sequence[str]) -> list[str]:
    """At most MOST_PICTURES, evenly spaced, since neighbours in a dataset are often alike."""
    count = min(len(pictures), MOST_PICTURES)
    return [pictures[index * len(pictures) // count] for index in range(count)]


def _pictures(data: PathName | None, split: str | None, precision: str) -> list[str]:
    if data is None:
        if precision == "int8":
            raise InputError(
                "int8 needs pictures to calibrate on; add --data with a folder of them"
            )
        return []
    if precision == "float32":
        log.warning("note: --data is not used in float32; did you mean to add --precision?")
        return []
    pictures = spread_out(image_paths(data, split))
    for picture in pictures:
        image_size(picture)  # finds most bad files before the slow work
    if precision == "int8" and len(pictures) < _FEW_PICTURES:
        log.warning("note: calibrating on only %d; 20 or more pictures are safer", len(pictures))
    return pictures


def _check_target(path: Path, format: Format, guard: OutputGuard) -> None:
    if format is SAVED_MODEL:
        check_folder(path)
        if {file.name for file in path.glob("[!.]*")} - {SAVED_MODEL_FILE}:
            raise InputError("holds other files; give the SavedModel a folder of its own", path)
        path /= SAVED_MODEL_FILE
    guard.check(path, *(path.resolve().with_suffix(suffix) for suffix in format.companions))


def _load_for(
    source: ModelFile | Model, given: ModelOptions, wanted: ExportOptions
) -> Model | PbFile:
    """A tuned or bfloat16 graph has lost its weights, but can be passed on as it is."""
    needs_weights = wanted.format is WEIGHTS or wanted.kind == "opencv"
    if isinstance(source, ModelFile) and source.format in FROZEN and not needs_weights:
        stored = read_pb(source)
        own, description = (
            stored.description,
            given.apply_to_stored(stored.description, source.path),
        )
        fits = (own.precision, own.network.size) == (wanted.precision, description.network.size)
        if fits and not own.is_plain:
            return replace(stored, description=description)
    return load_model(source, given)


def _verify(model: Model, file: ModelFile, pictures: Sequence[str]) -> Verification | None:
    try:
        return compare(as_consumer_would(file), InNumPy(model), pictures)
    except CannotRun:  # it may be meant for another machine
        log.warning("note: this processor cannot run the export, so it has not been verified")
        return None


def _write(model: Model | PbFile, path: Path, options: ExportOptions) -> Written:
    format, verification = options.format, None
    if options.kind != "heads" or options.precision != "float32":
        model.description.require_picture_input()
    writer = import_module(f".{format.writer}", __package__)
    # A server may be watching for a new folder, which must then appear with its file in it.
    is_new_folder = format is SAVED_MODEL and not path.exists()
    target = path / SAVED_MODEL_FILE if format is SAVED_MODEL and not is_new_folder else path
    with staged_files(target, replaceable=True) as stage:
        if is_new_folder:
            stage.mkdir()
            stage /= SAVED_MODEL_FILE
        writer.write(model, options, stage)
        if options.precision != "float32" and isinstance(model, Model):
            verification = _verify(model, ModelFile(format, stage), options.pictures)
    description = replace(model.description, kind=options.kind, precision=options.precision)
    reason = model.resize_reason if isinstance(model, Model) else ""
    return Written(path, format, description, verification, reason)


def export_model(
    model: ModelSource,
    output: PathName,
    *,
    format: str | None = None,
    kind: str | None = None,
    precision: str = "float32",
    data: PathName | None = None,
    split: str | None = None,
    score: float | None = None,
    iou: float | None = None,
    max_detections: int | None = None,
    tuned: bool = False,
    fold_batch_norm: bool = False,
    overwrite: bool = False,
    **options: "Unpack[ModelKeywords]",
) -> Written:
    """Write the model in the format that `output`'s ending names, as `yolov3 export` does."""
    chosen, given = choose_format(output, format), ModelOptions(**options)
    kind = kind or chosen.kinds[0]
    wanted = ExportOptions(
        chosen, kind, precision, tuned, fold_batch_norm, score, iou, max_detections
    )
    wanted = replace(wanted, pictures=_pictures(data, split, precision))
    source = find_model(model)
    inputs = [*model_files(source, given), data, *wanted.pictures]
    _check_target(Path(output), chosen, OutputGuard(inputs, overwrite))
    return _write(_load_for(source, given, wanted), Path(output), wanted)


def freeze(
    checkpoint: ModelSource,
    output: PathName,
    *,
    kind: str = PB.kinds[0],
    tuned: bool = False,
    overwrite: bool = False,
    **options: "Unpack[ModelKeywords]",
) -> Written:
    """Write one .pb for inference, from a checkpoint or any other model that holds its weights."""
    if Path(output).suffix.lower() != PB.suffix:
        raise InputError("expected a name that ends in .pb; `yolov3 export` writes others", output)
    return export_model(checkpoint, output, kind=kind, tuned=tuned, overwrite=overwrite, **options)


def convert(
    weights: ModelSource,
    output: PathName,
    *,
    freeze: bool = False,
    kind: str = PB.kinds[0],
    tuned: bool = False,
    overwrite: bool = False,
    **options: "Unpack[ModelKeywords]",
) -> list[Written]:
    """Write a checkpoint whose files begin with `output` and, with `freeze`, a .pb as well."""
    prefix = os.fspath(output).removesuffix(".pb" if freeze else "")
    if not freeze and (tuned or kind != PB.kinds[0]):
        raise InputError("--kind and --tuned are for the .pb; add --freeze")
    if os.path.basename(prefix) in ("", ".", "..") or os.path.isdir(prefix):
        example = os.path.join(prefix, "model")
        raise InputError(f"is a folder; expected a prefix, as {example}", prefix)
    if prefix.lower().endswith(".pb"):
        raise InputError("expected a checkpoint's prefix; add --freeze to get a .pb", prefix)
    require_tensorflow("writing a checkpoint")
    graph_options = ExportOptions(PB, kind, tuned=tuned)
    source, given = find_model(weights), ModelOptions(**options)
    suffixes = (*_CHECKPOINT_PARTS, ".pb") if freeze else _CHECKPOINT_PARTS
    OutputGuard(model_files(source, given), overwrite).check(*(prefix + end for end in suffixes))
    model = load_model(source, given)
    if freeze and kind != "heads":
        model.description.require_picture_input()

    from ..graph.checkpoint import write_checkpoint

    write_checkpoint(model, prefix, replaceable=True)
    written = [Written(Path(prefix), CHECKPOINT, model.description, None, model.resize_reason)]
    if freeze:
        written.append(
            _write(replace(model, resize_reason=""), Path(f"{prefix}.pb"), graph_options)
        )
    elif os.path.exists(f"{prefix}.pb"):
        log.warning("note: %s.pb is from before; add --freeze to make it again", prefix)
    return written
