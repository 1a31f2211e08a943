"""Proving that one model's file gives what another's does."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from ..darknet.layers import DetectionLayer, Region
from ..darknet.network import Network
from ..darknet.stock import COCO_NAMES
from ..darknet.text import placeholder_names
from ..datasets.classes import map_classes
from ..detection.decode import objectness, split_head
from ..detection.postprocess import DEFAULT_SCORE, find_objects
from ..detection.result import Detections
from ..media.images import ImageSource, Pixels, load_pixels
from ..models.description import Description
from ..models.formats import KERAS, WEIGHTS, ModelFile
from ..models.loading import ModelSource, describe_model, find_model
from ..models.model import ModelKeywords, ModelOptions
from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.progress import progress
from ..support.versions import FORMAT_VERSION
from .consumers import Consumer, as_consumer_would, as_reference
from .drift import SCORE_TOLERANCE, Drift
from .pictures import picture_files

if TYPE_CHECKING:
    from typing_extensions import Unpack

_SEARCH_SCORE = 0.1  # below the usual threshold, for `Drift`
_DECODED_RANGE = 8  # past this a logit's probability is all but 0 or 1, so int8 stops there
_SAME_SCORE, _SAME_PLACE = 1e-6, 0.01  # the second in the picture's pixels
_LARGE_VALUE = 100  # past this, float32's own rounding grows to the tolerance
_FAINT_BOXES = 100  # that are compared where nothing is detected
_LEAST_SCORE = 1e-5  # below this, runtimes' own sigmoids are too coarse to compare


class Tolerance(NamedTuple):
    largest: float  # of a head's differences
    typical: float  # their root mean square, as a share of the spread of the head's values
    changed: float  # the share of detections that are lost or new; in float32, moved too


TOLERANCES = {
    # Even float32's rounding may take an overlap across the threshold of NMS.
    "float32": Tolerance(1e-3, math.inf, 0.01),
    "bfloat16": Tolerance(math.inf, 0.1, 0.2),
    "int8": Tolerance(math.inf, 0.3, 0.2),
}


@dataclass
class HeadDifference:
    name: str
    largest: float = 0
    typical: float = 0  # over all pictures, so that adding some does not make it grow
    peak: float = 0  # of the reference's values
    pictures: int = 0

    def add(self, ours: Floats, theirs: Floats) -> None:
        self.largest = max(self.largest, _largest_difference(ours, theirs))
        self.peak = max(self.peak, float(np.abs(theirs).max()))
        ours, theirs = (values.clip(-_DECODED_RANGE, _DECODED_RANGE) for values in (ours, theirs))
        error = np.nan_to_num(np.sqrt(np.mean((ours - theirs) ** 2)), nan=math.inf)
        squares = self.pictures * self.typical**2 + float(error / max(theirs.std(), 1e-3)) ** 2
        self.pictures += 1
        self.typical = math.sqrt(squares / self.pictures)


@dataclass
class Verification:
    precision: str
    ran_in: tuple[str, str]  # the model, and what it is checked against
    heads: list[HeadDifference]  # none if the two networks' heads have other shapes
    detections: Drift = field(default_factory=Drift)
    threshold: float = DEFAULT_SCORE
    pictures: int = 0
    faults: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.faults

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        drift = self.detections
        return {
            "format_version": FORMAT_VERSION,
            **{key: getattr(self, key) for key in ("passed", "faults", "precision", "pictures")},
            "ran_in": dict(zip(("model", "against"), self.ran_in, strict=True)),
            "heads": [
                {"name": head.name}
                | {
                    key: value if math.isfinite(value) else None
                    for key, value in (("largest", head.largest), ("typical", head.typical))
                }
                for head in self.heads
            ],
            "detections": {key: getattr(drift, key) for key in ("kept", "moved", "lost", "new")},
        }


def _largest_difference(ours: Floats, theirs: Floats) -> float:
    return float(np.nan_to_num(np.abs(ours - theirs).max(), nan=math.inf))


def _allowed(tolerance: Tolerance, peak: float) -> float:
    return tolerance.largest * max(1, peak / _LARGE_VALUE)


def seeded_picture() -> Pixels:
    """Blobs and grain, in a shape that needs a letterbox."""
    rng = np.random.default_rng(0)
    blobs = Image.fromarray(rng.integers(0, 216, (9, 13, 3), np.uint8)).resize((640, 427))
    return np.asarray(blobs).clip(0, 215) + rng.integers(0, 40, (427, 640, 3), np.uint8)


def _head_shapes(network: Network) -> list[object]:
    return [(head.grid, head.layer.channels) for head in network.heads]


def _names_differ(ours: Sequence[str], theirs: Sequence[str], are_given: bool) -> bool:
    """A source that nobody has named has default names, which the model is free to replace."""
    if theirs == placeholder_names(len(theirs)):
        return False
    matches = map_classes(ours, theirs)
    if theirs == COCO_NAMES and not are_given and None in matches:
        return False
    return matches != list(range(len(theirs)))


def _differences(ours: Description, theirs: Description, names_given: bool) -> Iterator[str]:
    """What would change the results, even if these pictures happen not to show it."""
    if ours.resize != theirs.resize:
        yield (
            f"the model's resize mode is {ours.resize} and the other's is {theirs.resize}; if that "
            f"is meant, add --resize {ours.resize}"
        )
    if _names_differ(ours.names, theirs.names, names_given):
        yield "the class names differ"
    if _head_shapes(ours.network) != _head_shapes(theirs.network):
        size, wanted = ours.network.size, theirs.network.size
        sizes = f"the model's size is {size} and the other's is {wanted}; export it at that size"
        yield sizes if size != wanted else "the heads have other shapes, so these are two networks"
        return
    for own, other in zip(ours.network.heads, theirs.network.heads, strict=True):
        keys = ["section", "own_anchors", "scale_x_y", "new_coords"]
        keys += ["softmax"] * (type(own.layer) is type(other.layer) is Region)
        keys += ["nms_kind", "beta_nms"] * (own is ours.network.heads[-1])
        for key in keys:
            if (first := getattr(own.layer, key)) != (second := getattr(other.layer, key)):
                yield f"{own.name} has {key.removeprefix('own_')} {first}, and not {second}"


def _first_departure(model: Consumer, reference: Consumer, pixels: Pixels) -> str | None:
    network = reference.description.network
    if network.shapes != model.description.network.shapes:
        return None
    visible = dict(model.layers(pixels))
    if not visible:
        return None
    heads = model.heads(model.fit(pixels)[0])
    places = (at for at, layer in enumerate(network.layers) if isinstance(layer, DetectionLayer))
    visible |= zip(places, heads, strict=True)
    agreed = -1
    for position, expected in reference.layers(pixels):
        if position not in visible:
            continue
        peak = float(np.abs(expected).max())
        if _largest_difference(visible[position], expected) > _allowed(TOLERANCES["float32"], peak):
            suspects = [
                f"{at} ([{layer.section}], line {layer.line})"
                for at, layer in enumerate(network.layers[: position + 1])
                if at > agreed and not isinstance(layer, DetectionLayer)
            ]
            return f"the first layer that departs is {' or '.join(suspects)}" if suspects else None
        agreed = position
    return None


def _in_classes_of(found: Detections, names: Sequence[str]) -> Detections:
    """Models with as many classes are compared by number, and others by name."""
    if len(found.names) == len(names):
        return found
    matches = enumerate(map_classes(found.names, names))
    ids = [len(names) + own if match is None else match for own, match in matches]
    return replace(found, class_ids=np.array(ids)[found.class_ids], names=(*names, *found.names))


def _faint_drift(model: Consumer, reference: Consumer, pixels: Pixels, maps: list[Floats]) -> Drift:
    """Compare the best boxes, however faint, or a file's own decoding would go unchecked.

    Nothing is suppressed, since faint boxes tie so often that rounding would pick the winners.
    """
    theirs, scores = reference.description, []
    for values, head in zip(maps, theirs.network.heads, strict=True):
        raw = values.reshape(-1, head.layer.values_per_anchor)
        scores.append(split_head(raw, head.layer).probabilities * objectness(raw, head.layer))
    best = np.sort(np.nan_to_num(np.concatenate(scores), copy=False), None)[-2 * _FAINT_BOXES :]
    floor, threshold = (max(1.001 * float(s), _LEAST_SCORE) for s in (best[0], np.median(best)))
    drift = Drift(tolerance=max(SCORE_TOLERANCE * float(best[-1]), _LEAST_SCORE))
    decoded = find_objects(maps, theirs, reference.fit(pixels)[1], floor, 1)
    pixel = max(np.divide(decoded.image_size, theirs.network.size))
    drift.add(decoded, model.run(pixels, floor, 1).found, threshold, pixel)
    return drift


def _with_ties_as_in(
    found: Detections, decoded: Detections, candidates: Callable[[], Detections]
) -> Detections:
    """Of overlapping boxes with one score but for rounding, NMS may rightly keep any."""
    count = min(len(found), len(decoded))
    is_tied = abs(found.scores[:count] - decoded.scores[:count]) < _SAME_SCORE
    is_other = abs(found.boxes[:count] - decoded.boxes[:count]).max(axis=1, initial=0) > _SAME_PLACE
    if not len(rows := np.flatnonzero(is_tied & is_other)):
        return decoded
    every, boxes, class_ids = candidates(), decoded.boxes.copy(), decoded.class_ids.copy()
    for row in rows:
        rivals = every[abs(every.scores - found.scores[row]) < _SAME_SCORE]
        is_it = abs(rivals.boxes - found.boxes[row]).max(axis=1) <= _SAME_PLACE
        if (is_it & (rivals.class_ids == found.class_ids[row])).any():
            boxes[row], class_ids[row] = found.boxes[row], found.class_ids[row]
    return replace(decoded, boxes=boxes, class_ids=class_ids)


def compare(
    model: Consumer, reference: Consumer, pictures: Sequence[ImageSource], names_given: bool = False
) -> Verification:
    ours, theirs = model.description, reference.description
    precision = max(ours.precision, theirs.precision, key=list(TOLERANCES).index)
    tolerance, is_exact = TOLERANCES[precision], precision == "float32"
    same_shapes = _head_shapes(ours.network) == _head_shapes(theirs.network)
    heads = [HeadDifference(head.name) for head in ours.network.heads] * same_shapes
    report = Verification(precision, (model.title, reference.title), heads)
    report.threshold = max(DEFAULT_SCORE, ours.score, theirs.score)
    report.faults += _differences(ours, theirs, names_given)
    inputs_agree = ours.resize == theirs.resize
    # The model's own heads, decoded as the reference would, leave rounding out of the comparison.
    judged, worst = Drift() if is_exact and heads and inputs_agree else report.detections, None
    for picture in progress(pictures or [seeded_picture()], "verifying"):
        pixels = reference.prepare(model.prepare(load_pixels(picture)))
        actual, expected = (
            side.run(pixels, _SEARCH_SCORE, ours.iou) for side in (model, reference)
        )
        found = _in_classes_of(actual.found, theirs.names)
        pixel = max(np.divide(found.image_size, ours.network.size))
        # A full list says nothing of what scores below its last row.
        lists = ((found, ours.max_detections), (expected.found, theirs.max_detections))
        lasts = [float(rows.scores[-1]) if len(rows) == most else 0 for rows, most in lists]
        report.detections.add(expected.found, found, report.threshold, pixel, lasts)
        if judged is not report.detections:
            placement = reference.fit(pixels)[1]
            decode = partial(find_objects, actual.heads, theirs, placement, _SEARCH_SCORE)
            decoded = _with_ties_as_in(found, decode(ours.iou), partial(decode, 1))
            judged.add(decoded, found, report.threshold, pixel, lasts)
        for head, *values in zip(heads, actual.heads, expected.heads, strict=False):
            head.add(*values)
        if worst is None and any(head.largest > _allowed(tolerance, head.peak) for head in heads):
            worst = pixels
        report.pictures += 1

    for head in heads:
        if head.largest > (allowed := _allowed(tolerance, head.peak)):
            report.faults.append(f"{head.name} differs by {head.largest:.2g}, past {allowed:.2g}")
        elif head.typical > tolerance.typical:
            report.faults.append(
                f"{head.name} differs by {head.typical:.0%} of its spread, past "
                f"{tolerance.typical:.0%}"
            )
    if worst is not None and inputs_agree and (layer := _first_departure(model, reference, worst)):
        report.faults.append(layer)
    if model.decodes_any_score and is_exact and not (judged.total or report.faults):
        judged = _faint_drift(model, reference, pixels, actual.heads)
    changed = judged.lost + judged.new + judged.moved * is_exact
    # Rounding alone may lose one detection of a few.
    if changed > max(tolerance.changed * judged.total, not is_exact):
        report.faults.append(f"{changed} of {judged.total} detections differ")
    return report


def verify(
    model: ModelSource,
    against: ModelSource,
    pictures: ImageSource | Iterable[ImageSource] = (),
    **options: "Unpack[ModelKeywords]",
) -> Verification:
    """Run `model` as its consumer would, and compare it with `against`, which the options describe.

    `pictures` are files, folders, lists or arrays; with none, a seeded one is used.
    """
    own, source, files = find_model(model), find_model(against), picture_files(pictures)
    given, theirs = ModelOptions(**options), describe_model(source, **options)
    try:
        ours = describe_model(own)
    except InputError as error:
        if not given.files or not isinstance(own, ModelFile) or own.format not in (WEIGHTS, KERAS):
            raise
        raise InputError(
            f"{error}. Here the flags describe only --against, so convert this model first"
        ) from None
    ours.require_picture_input()
    theirs.require_picture_input()
    size = ours.network.size
    # A file is made at one size of many, which its source then follows.
    is_finished = isinstance(source, ModelFile) and not source.format.holds_weights
    if given.size is None and theirs.is_plain and not is_finished:
        fits = not any(side % theirs.network.stride for side in size)
        given = given._replace(size=size if fits else None)
    reference = as_reference(source, given)
    return compare(as_consumer_would(own), reference, files, given.names is not None)
