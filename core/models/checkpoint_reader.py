"""Weights out of a checkpoint, through TensorFlow's reader."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from ..support.errors import InputError
from .binding import StoredArrays, some_of
from .checkpoint_files import sidecar_path
from .description import Description
from .formats import CHECKPOINT, ModelFile
from .model import Model, ModelOptions
from .ports import OTHER_SLIM, SLIM_PORTS, Port, load_port

# An optimiser keeps its slots for a variable under that variable's name.
_VARIABLE = re.compile(
    r"(?P<scope>(?:.*/)?)Conv(?:_(?P<number>[1-9]\d{0,8}))?/"
    r"(?P<part>weights|biases|BatchNorm/(?:beta|gamma|moving_mean|moving_variance))"
    r"(?:/(?P<slot>.+))?"
)
_ROLES = {"weights": "kernel", "biases": "bias"}


@contextmanager
def open_checkpoint(prefix: Path) -> Iterator[Any]:
    """Yield TensorFlow's reader of the checkpoint, and turn its complaints into ours."""
    with tempfile.TemporaryDirectory() as links:
        path = prefix
        if re.search(r"[\[*?]", str(prefix)):  # TensorFlow would take the path for a pattern
            path = Path(links, "checkpoint")
            for part in ModelFile(CHECKPOINT, prefix).files:
                Path(f"{path}{part.name.removeprefix(prefix.name)}").symlink_to(part.resolve())
        try:
            yield tf.train.NewCheckpointReader(str(path))
        except (tf.errors.OpError, IndexError, RuntimeError):
            raise InputError("is cut short or damaged; make or copy it again", prefix) from None


def _find_port(scopes: Collection[str], prefix: Path) -> tuple[Port, list[str]]:
    """The port whose scopes these are, and those of its network in Darknet's order."""
    for port in (*SLIM_PORTS, OTHER_SLIM):
        first = port.scopes[0]
        outers = sorted(scope.removesuffix(first) for scope in scopes if scope.endswith(first))
        if len(outers) > 1:
            raise InputError(
                f"holds convolutions under {len(outers)} scopes ({some_of(outers)}), as several "
                "networks or an unknown port would; save one network alone",
                prefix,
            )
        if outers and port.outer_scope in (None, outers[0]):
            return port, [outers[0] + scope for scope in port.scopes]
    raise InputError("holds no slim convolutions (Conv/weights, ...); it is another model", prefix)


def _stored_arrays(reader: Any, prefix: Path) -> tuple[Port, StoredArrays]:
    shapes = reader.get_variable_to_shape_map()
    scopes: dict[str, dict[int, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    training_state = {}
    for name, shape in shapes.items():
        match = _VARIABLE.fullmatch(name)
        if match and match["slot"]:
            training_state[name] = match["slot"]
        elif match:
            role = _ROLES.get(match["part"], match["part"].removeprefix("BatchNorm/"))
            scopes[match["scope"]][int(match["number"] or 0)][role] = name
        elif not shape:  # a step count, a learning rate or the like
            training_state[name] = name
    port, order = _find_port(scopes, prefix)
    convolutions = [names for scope in order for _, names in sorted(scopes[scope].items())]
    return port, StoredArrays(prefix, shapes, convolutions, training_state, reader.get_tensor)


def read_checkpoint(prefix: Path, description: Description | None, options: ModelOptions) -> Model:
    """Read our own checkpoint or, with no description, one of another slim port's."""
    with open_checkpoint(prefix) as reader:
        port, arrays = _stored_arrays(reader, prefix)
        if description is not None:
            return Model(description, arrays.bind(description.network))
        if port is OTHER_SLIM and options.cfg is None:
            raise InputError(
                f"has neither {sidecar_path(prefix).name} beside it nor the scopes of a known "
                "port; restore that file, or add --cfg",
                prefix,
            )
        arrays.require_all_placed("a YOLO network")
        return load_port(port, arrays, options)
