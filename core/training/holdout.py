"""Choosing the pictures that are held out of training."""

from collections.abc import Sequence

import numpy as np

from ..datasets.record import LabelledImage
from ..evaluation.held_out import Sides

DEFAULT_SHARE = 0.1
_MOST_BY_DEFAULT = 500
# Fewer pictures than these cannot be spared, or tell checkpoints apart.
_SMALLEST_DATASET, _LEAST_BY_DEFAULT = 50, 3


def hold_out(
    images: Sequence[LabelledImage],
    fingerprints: Sequence[str],
    share: float | None,
    before: Sides,
) -> set[int]:
    """The places of the pictures whose fingerprint falls in the lowest `share` of all values.

    A picture's side so depends on neither its name nor the rest of the data, and copies share it.
    Those that had a side `before` keep it.
    """
    limit = (DEFAULT_SHARE if share is None else share) * 16**8
    held = {value for value in fingerprints if int(value[:8], 16) < limit} - before.trained
    if share != 0:
        held |= before.held_out.intersection(fingerprints)
    if share is None:
        held = set(sorted(held)[:_MOST_BY_DEFAULT])
    # A class must not vanish from training, so one picture of it stays if need be.
    classes = (image.class_ids[~image.crowd].tolist() for image in images)  # a crowd teaches none
    pairs = sorted(zip(fingerprints, classes, strict=True), key=lambda pair: pair[0], reverse=True)
    taught = {class_id for value, own in pairs if value not in held for class_id in own}
    for value, own in pairs:
        if not taught.issuperset(own):
            held.discard(value)
            taught.update(own)
    if share is None and (len(images) < _SMALLEST_DATASET or len(held) < _LEAST_BY_DEFAULT):
        return set()
    return {index for index, value in enumerate(fingerprints) if value in held}


def hold_out_by_position(images: Sequence[LabelledImage], share: float | None) -> set[int]:
    """The choice of format version 1, which its runs need in order to resume."""
    count = min(round(len(images) * (share or 0)), len(images) - 1)
    if share is None:
        count = min(round(len(images) * 0.1), 500)
        count = count if count >= 5 else 0
    order = np.random.default_rng(0).permutation(len(images))
    staying = {int(c): index for index in order for c in images[index].class_ids}
    return set(order[~np.isin(order, list(staying.values()))][:count].tolist())
