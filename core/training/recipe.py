"""Every setting of a run. The defaults were chosen on validation data."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, TypedDict

from ..heads.loss_options import BOX_LOSSES, LossOptions
from ..support.errors import InputError

OPTIMIZERS = ("adamw", "sgd")
FLIPS = ("horizontal", "both", "none")
PRECISIONS = ("float32", "bfloat16")
CHOICES = {"optimizer": OPTIMIZERS, "flip": FLIPS, "precision": PRECISIONS, "box_loss": BOX_LOSSES}
# Settings that count something, with the words that may stand for a number.
_COUNTS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("steps", "save_every", "batch", "accumulate", "warmup", "seed"), ()),
    "plain_steps": (),
    "frozen": ("early", "backbone"),
}
_LIMITS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("steps", "save_every"), (1, 1e9)),
    **dict.fromkeys(("batch", "accumulate"), (1, 4096)),
    **dict.fromkeys(("warmup", "plain_steps", "seed"), (0, 2**63)),
    **dict.fromkeys(("learning_rate", "weight_decay", "warmup_power"), (0, 10)),
    **dict.fromkeys(("zoom", "saturation", "exposure"), (1, 10)),
    **dict.fromkeys(("mosaic", "hue", "ignore_threshold", "anchor_threshold"), (0, 1)),
    **dict.fromkeys(("lambda_conf", "lambda_class", "lambda_loc"), (0, 1000)),
    "momentum": (0, 0.999),
    "ema": (0, 0.99999),
    "jitter": (0, 0.9),
}


class Settings(TypedDict, total=False):
    """The keywords that stand for the flags of the same names; `yolov3 train --help` has each."""

    steps: int
    batch: int
    accumulate: int
    optimizer: str
    learning_rate: float
    warmup: int
    momentum: float
    weight_decay: float
    ema: float
    frozen: int | str
    freeze_batch_norm: bool
    precision: str
    save_every: int
    seed: int
    zoom: float
    jitter: float
    flip: str
    mosaic: float
    hue: float
    saturation: float
    exposure: float
    multi_scale: bool
    plain_steps: int
    lambda_conf: float
    lambda_class: float
    lambda_loc: float
    ignore_threshold: float
    anchor_threshold: float
    box_loss: str
    size_weight: bool
    soft_confidence: bool
    balance_anchors: bool


def checked_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """`Settings` under the names that a recipe has for them. None counts as not given."""
    for name, value in given.items():
        if name not in Settings.__annotations__:
            raise InputError(f"training has no setting {name}; see yolov3 train --help")
        if name in CHOICES and value not in (*CHOICES[name], None):
            raise InputError(f"{name} is {value!r}; expected {' or '.join(CHOICES[name])}")
        kind = Settings.__annotations__[name]
        if kind is bool and value not in (True, False, None):
            raise InputError(f"{name} is {value!r}; expected True or False")
        if kind is float and not isinstance(value, int | float | None):
            raise InputError(f"{name} is {value!r}; expected a float")
        is_count = isinstance(value, int) and value >= 0
        if name in _COUNTS and not is_count and value not in (*_COUNTS[name], None):
            expected = " or ".join([*_COUNTS[name], "a whole number"])
            raise InputError(f"{name} is {value!r}; expected {expected}")
    return {"freeze" if name == "frozen" else name: v for name, v in given.items() if v is not None}


def flag_for(setting: str) -> str:
    # `--freeze` means writing a .pb in other commands.
    return "--frozen" if setting == "freeze" else f"--{setting.replace('_', '-')}"


@dataclass(frozen=True)
class Augmentation:
    zoom: float = 1.5  # this, `saturation` and `exposure` are factors, used both ways
    jitter: float = 0.2  # of each side's length, and of the position
    flip: str = "horizontal"
    mosaic: float = 0.0  # the share of inputs that are made of four pictures
    hue: float = 0.06  # on a circle of length 1
    saturation: float = 1.7
    exposure: float = 1.5
    multi_scale: bool = False

    def flips_only(self) -> "Augmentation":
        return Augmentation(zoom=1, jitter=0, flip=self.flip, hue=0, saturation=1, exposure=1)


@dataclass(frozen=True)
class Recipe:
    steps: int = 1000
    batch: int = 8  # pictures that pass through the network together, over all workers
    accumulate: int = 1  # batches to a step
    optimizer: str = "adamw"
    learning_rate: float = 0.002
    momentum: float = 0.9
    weight_decay: float = 0.5
    warmup: int = 50
    warmup_power: float = 1.0
    # Darknet's steps and scales. With None the rate falls along a cosine.
    drops: tuple[tuple[int, float], ...] | None = None
    ema: float = 0.99  # the share that the weights' moving average keeps at each step
    freeze: int = 0  # the first so many layers of the cfg
    freeze_batch_norm: bool = False  # every layer's statistics, though not its scale and offset
    precision: str = "float32"
    seed: int = 0
    save_every: int = 125
    best_margin: float = 0.0  # by so much validation AP a checkpoint must beat the later ones
    augmentation: Augmentation = Augmentation()
    # The last so many steps show pictures as detection will. Crops teach a model to find whatever
    # the frame cuts, which the people who label a picture often leave out.
    plain_steps: int = 0
    balance_anchors: bool = False  # whether the loss's `anchor_weights` were fitted to the data
    loss: LossOptions = LossOptions(  # noqa: RUF009
        lambda_loc=2.0,
        # Any higher, and a small box's next cell is punished for finding it too. Scores then
        # depend on where in its cell an object lies.
        ignore_threshold=0.5,
        anchor_threshold=0.5,
        box_loss="diou",
        soft_confidence=True,
    )

    def __post_init__(self) -> None:
        for name, value in self.settings().items():
            low, high = _LIMITS.get(name, (None, None))
            if low is not None and not low <= value <= high:
                label = name.replace("_", "-")
                raise InputError(f"{label} is {value:g}; expected {low:g} to {high:g}")

    def rate(self, step: int) -> float:
        """The learning rate of a step, counting from 1."""
        if step < self.warmup:
            return float(self.learning_rate * (step / self.warmup) ** self.warmup_power)
        if self.drops is not None:
            return self.learning_rate * math.prod(scale for at, scale in self.drops if at <= step)
        done = (step - self.warmup) / max(self.steps + 1 - self.warmup, 1)
        return self.learning_rate * (1 + math.cos(math.pi * done)) / 2

    def with_steps(self, steps: int) -> "Recipe":
        """The same schedule, stretched or shrunk to end at `steps`."""
        if steps == self.steps:
            return self
        factor = steps / self.steps
        # In proportion alone, a short run's warm-up would round to nothing.
        warmup = max(round(self.warmup * factor), min(self.warmup, steps // 20))
        drops = self.drops and tuple((round(at * factor), scale) for at, scale in self.drops)
        return replace(self, steps=steps, warmup=warmup, drops=drops)

    def settings(self) -> dict[str, Any]:
        """All settings side by side."""
        flat = asdict(self)
        parts = {**flat.pop("augmentation"), **flat.pop("loss")}
        return {**flat, **parts}

    def with_settings(self, settings: Mapping[str, Any]) -> "Recipe":
        rest = dict(settings)

        def changed(part: Any) -> Any:
            own = [field.name for field in fields(part) if field.name in rest]
            return replace(part, **{name: rest.pop(name) for name in own})

        for name in ("drops", "anchor_weights"):
            if rest.get(name) is not None:
                rest[name] = tuple(map(tuple, rest[name]))  # JSON has lists
        augmentation, loss = changed(self.augmentation), changed(self.loss)
        return replace(self, augmentation=augmentation, loss=loss, **rest)
