"""What can be set in the loss. Importing this does not import TensorFlow."""

from dataclasses import dataclass

BOX_LOSSES = ("squared", "darknet", "diou")


@dataclass(frozen=True)
class LossOptions:
    """The defaults give the documented loss, with the paper's ignore threshold."""

    lambda_conf: float = 1.0
    lambda_class: float = 1.0
    lambda_loc: float = 1.0
    # A non-positive prediction that overlaps a true box by more than this has no confidence loss.
    ignore_threshold: float = 0.5
    # Besides a box's best anchor, each one whose size has an IoU above this is a positive.
    anchor_threshold: float = 1.0
    box_loss: str = "squared"
    size_weight: bool = False  # Darknet's 2 - w*h, which favours small boxes
    soft_confidence: bool = False  # a positive's target is its IoU with its box, in place of 1
    # For each head, a factor on all the terms of each of its anchors. Empty means 1 for all.
    anchor_weights: tuple[tuple[float, ...], ...] = ()

    def __post_init__(self) -> None:
        if self.box_loss not in BOX_LOSSES:
            raise ValueError(f"box_loss is {self.box_loss!r}; expected one of {BOX_LOSSES}")
