"""The .h5 files of qqwweee's keras-yolo3. Keras is not imported, and no stored code is run."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..darknet.layers import BATCH_NORM_EPSILON, LEAKY_SLOPE
from ..darknet.weights import ConvWeights
from ..support.errors import InputError
from .binding import StoredArrays, some_of
from .description import Description
from .formats import ModelFile
from .hdf5 import list_arrays, open_hdf5, read_floats, read_text_attribute
from .model import Model, ModelOptions
from .ports import QQWWEEE, describe_port, load_port

log = logging.getLogger(__name__)

KERAS_EPSILON = 1e-3
# The first layer in an array's path is its own: the name inside may have gained a number.
_ARRAY = re.compile(
    r"(?:[^/]+/)*?(?P<layer>(?P<kind>conv2d|batch_normalization)(?:_v1)?(?:_(?P<number>\d{1,9}))?)/"
    r"(?:[^/]+/)*(?P<role>kernel|bias|beta|gamma|moving_mean|moving_variance)(?:_\d+)?(?::0)?"
)
_OTHER_ACTIVATION = re.compile(r"(activation|re_lu|elu|mish|swish)(_\d+)?")


def _stored_arrays(file: Any, path: Path) -> StoredArrays:
    arrays = list_arrays(file, path)
    if any("/vars/" in name for name in arrays):
        raise InputError(
            "is a .weights.h5 file, which does not keep the order of its layers; load it in Keras "
            'and write it with model.save("model.h5")',
            path,
        )
    layers: dict[str, dict[int, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    training_state = {}
    for name in arrays:
        if name.startswith("optimizer_weights/"):
            training_state[name] = "optimizer_weights"
        elif match := _ARRAY.fullmatch(name):
            layers[match["kind"]][int(match["number"] or 0)].setdefault(match["role"], name)
    # The numbers give the order of creation, which is Darknet's. The file's own list goes by depth.
    convolutions, norms = (
        [names for _, names in sorted(layers[kind].items())]
        for kind in ("conv2d", "batch_normalization")
    )
    unbiased = [names for names in convolutions if "bias" not in names]
    for names, norm in zip(unbiased, norms, strict=False):
        names.update(norm | names)
    shapes = {name: array.shape or () for name, array in arrays.items()}
    stored = StoredArrays(
        path, shapes, convolutions, training_state, lambda name: read_floats(arrays[name], path)
    )
    stored.require_all_placed("a model of qqwweee's keras-yolo3")
    return stored


def _layer_configs(model: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for layer in model["config"].get("layers", ()):
        yield layer["config"]["name"], layer["config"]
        yield from _layer_configs(layer)


def _stated_layers(file: Any, path: Path) -> dict[str, Mapping[str, Any]]:
    """The settings of a whole model's layers, by name. `save_weights` keeps none."""
    if "model_config" not in file.attrs:
        return {}
    try:
        return dict(_layer_configs(json.loads(read_text_attribute(file, "model_config"))))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError("its model_config is damaged; save the model again", path) from None


def _require_leaky(file: Any, stated: Mapping[str, Mapping[str, Any]], path: Path) -> None:
    """Forks changed the activation, which no array's shape shows."""
    others = [name for name in stated or file if _OTHER_ACTIVATION.fullmatch(name)]
    for name, config in stated.items():
        slope = config.get("alpha", config.get("negative_slope", LEAKY_SLOPE))
        if not np.isclose(slope, LEAKY_SLOPE) or config.get("activation", "linear") != "linear":
            others.append(name)
    if others:
        raise InputError(
            f"has other activations than qqwweee's LeakyReLU({LEAKY_SLOPE}), in "
            f"{some_of(sorted(set(others)))}; add a --cfg that states them",
            path,
        )


def _open(
    file: Any, path: Path, options: ModelOptions
) -> tuple[StoredArrays, dict[str, Mapping[str, Any]]]:
    arrays, stated = _stored_arrays(file, path), _stated_layers(file, path)
    if options.cfg is None:
        arrays.stock_network()  # that it is another model is the plainer news
        _require_leaky(file, stated, path)
    return arrays, stated


def _epsilon(
    names: Mapping[str, str], stated: Mapping[str, Mapping[str, Any]], path: Path
) -> float:
    match = _ARRAY.fullmatch(names.get("gamma", ""))
    epsilon = stated.get(match["layer"] if match else "", {}).get("epsilon", KERAS_EPSILON)
    if not (isinstance(epsilon, float) and 0 < epsilon < 1):
        raise InputError(f"states an epsilon of {epsilon!r:.20}; expected 0 to 1", path)
    return epsilon


def _with_darknets_epsilon(conv: ConvWeights, epsilon: float) -> ConvWeights:
    """The same function, for Darknet's epsilon in place of this one.

    Gamma takes up the difference. Added to the variance, it would be lost at the first step of
    training, which measures the variances anew.
    """
    if conv.batch_norm is None:
        return conv
    variance = conv.batch_norm.variance.astype(np.float64).clip(min=0)
    gamma = conv.batch_norm.gamma * np.sqrt((variance + BATCH_NORM_EPSILON) / (variance + epsilon))
    return conv._replace(batch_norm=conv.batch_norm._replace(gamma=gamma.astype(np.float32)))


def describe(file: ModelFile, options: ModelOptions) -> Description:
    with open_hdf5(file.path) as opened:
        return describe_port(QQWWEEE, _open(opened, file.path, options)[0], options)


def load(file: ModelFile, options: ModelOptions) -> Model:
    with open_hdf5(file.path) as opened:
        arrays, stated = _open(opened, file.path, options)
        epsilons = [_epsilon(names, stated, file.path) for names in arrays.convolutions]
        model = load_port(QQWWEEE, arrays, options)
        is_trained = "yolo_loss" in opened or "yolo_loss" in stated or arrays.training_state
    if not is_trained and set(epsilons) == {KERAS_EPSILON}:
        log.info(
            "note: this gives Keras's results, with its batch-norm epsilon of 0.001; if it was "
            "only converted from Darknet, prefer the .weights file, which gives Darknet's"
        )
    return replace(model, weights=list(map(_with_darknets_epsilon, model.weights, epsilons)))
