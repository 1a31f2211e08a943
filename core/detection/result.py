"""What a detector finds in one picture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..support.errors import InputError
from ..support.size import Size

_ROWS_SHOWN = 10


class Detection(NamedTuple):
    """One row of `Detections`, as plain values."""

    box: tuple[float, float, float, float]
    score: float
    class_id: int
    class_name: str


def _numbers(name: str, values: ArrayLike, dtype: Any = None) -> NDArray[Any]:
    try:
        return np.asarray(values, dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from None


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Detections:
    """One row per box and class, best score first. A box with two classes has two rows.

    To make one, give lists or arrays, and the picture's width and height. Rows keep their order.
    """

    boxes: NDArray[np.float32]  # [n, 4]: x0, y0, x1, y1 in the picture's pixels, clipped to it
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int32]
    image_size: Size
    names: tuple[str, ...]  # of all the model's classes; without them, a class goes by its number

    def __init__(
        self,
        boxes: ArrayLike,
        scores: ArrayLike,
        class_ids: ArrayLike,
        image_size: tuple[int, int],
        names: Sequence[str] = (),
    ) -> None:
        boxes, scores = _numbers("boxes", boxes, np.float32), _numbers("scores", scores, np.float32)
        ids = _numbers("class_ids", class_ids, float)
        boxes = boxes.reshape(0, 4) if boxes.shape == (0,) else boxes
        if scores.ndim != 1 or ids.shape != scores.shape or boxes.shape != (len(scores), 4):
            raise InputError(
                f"boxes, scores and class_ids have shapes {boxes.shape}, {scores.shape} and "
                f"{ids.shape}; expected [n, 4], [n] and [n]"
            )
        if (swapped := boxes[:, 2:] < boxes[:, :2]).any():
            box = boxes[swapped.any(axis=1)][0].tolist()
            raise InputError(f"the box {box} ends before it starts; expected x0, y0, x1, y1")
        if isinstance(names, str):
            raise InputError(f"names is {names!r}; expected a list of all the classes' names")
        last = (len(names) or 2**31) - 1
        if (wrong := ids != ids.round().clip(0, last)).any():
            raise InputError(f"a class id is {ids[wrong][0]:g}; expected whole numbers 0 to {last}")
        if np.shape(image_size) != (2,):
            raise InputError(f"image_size is {image_size!r}; expected (width, height)")
        vars(self).update(
            boxes=boxes,
            scores=scores,
            class_ids=ids.astype(np.int32),
            image_size=Size(*map(int, image_size)),
            names=tuple(names),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[Detection]:
        boxes = map(tuple, self.boxes.tolist())
        columns = (boxes, self.scores.tolist(), self.class_ids.tolist(), self.class_names)
        return map(Detection._make, zip(*columns, strict=True))

    @overload
    def __getitem__(self, rows: int | np.integer[Any]) -> Detection: ...

    @overload
    def __getitem__(self, rows: slice | list[int] | NDArray[Any]) -> "Detections": ...

    def __getitem__(self, rows: Any) -> "Detection | Detections":
        """One row by number, or several by slice, indices or mask: `found[found.scores > 0.5]`."""
        if isinstance(rows, int | np.integer):
            return next(iter(self[[int(rows)]]))
        return Detections(
            self.boxes[rows], self.scores[rows], self.class_ids[rows], self.image_size, self.names
        )

    def __repr__(self) -> str:
        rows = [
            f"\n  {row.class_name} {row.score:.2f} [{', '.join(f'{x:.0f}' for x in row.box)}]"
            for row in self[:_ROWS_SHOWN]
        ]
        more = f"\n  and {len(self) - len(rows)} more" if len(self) > len(rows) else ""
        return f"<Detections: {len(self)} in {self.image_size}{''.join(rows)}{more}>"

    @property
    def class_names(self) -> list[str]:
        name = self.names.__getitem__ if self.names else str
        return [name(class_id) for class_id in self.class_ids.tolist()]

    def records(self) -> list[dict[str, Any]]:
        """The rows as plain values, ready for JSON."""
        return [
            {"class_id": class_id, "class_name": name, "score": score, "box": box}
            for class_id, name, score, box in zip(
                self.class_ids.tolist(),
                self.class_names,
                self.scores.astype(float).round(6).tolist(),
                self.boxes.astype(float).round(3).tolist(),
                strict=True,
            )
        ]
