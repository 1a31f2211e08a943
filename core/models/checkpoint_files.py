"""What a checkpoint's variables are called, and the description that is stored beside them."""

import json
from pathlib import Path

from ..darknet.network import Network
from ..darknet.stock import stock_name
from ..darknet.text import refuse_stand_in
from ..support.errors import InputError, require_tensorflow
from ..support.files import MEGABYTE, file_checksum, read_text
from .description import Description
from .formats import SIDECAR_SUFFIX, ModelFile
from .model import Model, ModelOptions

DOCUMENTED_SCOPE = "yolov3"
CFG_SCOPE = "darknet"
BACKBONE_CONVOLUTIONS = 52
# A collection in the .meta file, which says that the description must carry a checksum.
BOUND_MARK = "yolov3_slim_description_has_checksum"
_CHECKSUM_KEY = "checkpoint_checksum"
# The last eight bytes of every checkpoint's .index.
_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")


def is_documented(network: Network) -> bool:
    return stock_name(network) == "yolov3"


def variable_names(network: Network, outer: str | None = None) -> list[tuple[str, ...]]:
    """Each convolution's variables, in the order of `ConvWeights.arrays`.

    `outer` takes the place of our own outer scope, and ends in a slash unless it is empty.
    """
    convolutions = network.convolutions
    own, inner = f"{CFG_SCOPE}/", {"": len(convolutions)}
    if is_documented(network):
        own = f"{DOCUMENTED_SCOPE}/"
        rest = len(convolutions) - BACKBONE_CONVOLUTIONS
        inner = {"darknet-53/": BACKBONE_CONVOLUTIONS, "yolo-v3/": rest}
    scopes = [
        f"{own if outer is None else outer}{scope}Conv{f'_{index}' if index else ''}"
        for scope, count in inner.items()
        for index in range(count)
    ]
    normalised = [
        f"BatchNorm/{name}" for name in ("beta", "gamma", "moving_mean", "moving_variance")
    ]
    return [
        tuple(
            f"{scope}/{name}"
            for name in ("weights", *(normalised if conv.layer.batch_normalize else ["biases"]))
        )
        for scope, conv in zip(scopes, convolutions, strict=True)
    ]


def sidecar_path(prefix: Path) -> Path:
    return Path(f"{prefix}{SIDECAR_SUFFIX}")


def _checksum(prefix: Path) -> str:
    return file_checksum(f"{prefix}.index")  # which holds a checksum of every variable


def write_sidecar(prefix: Path, description: Description) -> None:
    text = description.to_json(**{_CHECKSUM_KEY: _checksum(prefix)})
    sidecar_path(prefix).write_text(text, encoding="utf-8")


def _read_sidecar(prefix: Path) -> Description | None:
    """The stored description. Checkpoints of the old slim ports have none."""
    path, meta = sidecar_path(prefix), Path(f"{prefix}.meta")
    if not path.exists():
        return None
    text = read_text(path, "a model's description", 16 * MEGABYTE)
    description = Description.from_json(text, path)
    if stated := json.loads(text).get(_CHECKSUM_KEY):
        belongs = stated == _checksum(prefix)
    else:  # format version 1
        belongs = not (meta.is_file() and BOUND_MARK.encode() in meta.read_bytes())
    if not belongs:
        raise InputError(
            "describes another checkpoint than the one beside it; restore the right one, or "
            "remove it and give --cfg and --names",
            path,
        )
    return description


def _check_parts(file: ModelFile) -> None:
    """Catch the commonest damage before TensorFlow is imported."""
    prefix, parts = file.path, sorted(part for part in file.files if part.is_file())
    for part in (part for part in parts if part.suffix != ".meta"):
        with part.open("rb") as stream:
            refuse_stand_in(stream.read(512), part)
    index = Path(f"{prefix}.index")
    with index.open("rb") as stream:
        stream.seek(max(index.stat().st_size - len(_TABLE_MAGIC), 0))
        if stream.read() != _TABLE_MAGIC:
            raise InputError("is cut short, or no checkpoint index; make or copy it again", index)
    if not any(part.suffix.startswith(".data-") for part in parts):
        raise InputError("its .data file is missing; copy all of the checkpoint's files", prefix)


def _stored_description(file: ModelFile, options: ModelOptions) -> Description | None:
    _check_parts(file)
    stored = _read_sidecar(file.path)
    return stored and options.apply_to_stored(stored, file.path)


def describe(file: ModelFile, options: ModelOptions) -> Description:
    return _stored_description(file, options) or load(file, options).description


def load(file: ModelFile, options: ModelOptions) -> Model:
    description = _stored_description(file, options)
    require_tensorflow(f"{file.path}: reading a checkpoint")
    from .checkpoint_reader import read_checkpoint

    return read_checkpoint(file.path, description, options)
