"""What a checkpoint's variables are called, and the description that is stored beside them."""

from pathlib import Path

from ..darknet.network import Network
from ..darknet.stock import stock_name
from ..support.errors import InputError
from ..support.files import MEGABYTE, read_text
from .description import Description
from .locate import SIDECAR_SUFFIX

DOCUMENTED_SCOPE = "yolov3"
CFG_SCOPE = "darknet"
BACKBONE_CONVOLUTIONS = 52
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


def read_sidecar(prefix: Path) -> Description | None:
    """The stored description. Checkpoints of the old slim ports have none."""
    path = sidecar_path(prefix)
    if not path.exists():
        return None
    return Description.from_json(read_text(path, "a model's description", 16 * MEGABYTE), path)


def check_parts(prefix: Path) -> None:
    """Catch the commonest damage before TensorFlow is imported."""
    index = Path(f"{prefix}.index")
    with index.open("rb") as stream:
        stream.seek(max(index.stat().st_size - len(_TABLE_MAGIC), 0))
        if stream.read() != _TABLE_MAGIC:
            raise InputError("is cut short, or no checkpoint index; make or copy it again", index)
    if not any(file.name.startswith(f"{prefix.name}.data-") for file in prefix.parent.iterdir()):
        raise InputError("its .data file is missing; copy all of the checkpoint's files", prefix)
