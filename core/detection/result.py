"""What a detector finds in one picture."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..support.size import Size


@dataclass(frozen=True, eq=False)
class Detections:
    """One row per box and class, best score first. A box with two classes has two rows."""

    boxes: NDArray[np.float32]  # [n, 4]: x0, y0, x1, y1 in the picture's pixels, clipped to it
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int32]
    image_size: Size
    names: tuple[str, ...] = field(repr=False)  # of all the model's classes

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Detections":
        """Select rows by slice, index array or mask, as in `found[found.scores > 0.5]`."""
        if np.ndim(self.scores[rows]) != 1:
            raise TypeError("select rows with a slice or an array, or iterate over .records()")
        return Detections(
            self.boxes[rows], self.scores[rows], self.class_ids[rows], self.image_size, self.names
        )

    @property
    def class_names(self) -> list[str]:
        return [self.names[class_id] for class_id in self.class_ids]

    def records(self) -> list[dict[str, Any]]:
        """The rows as plain values, ready for JSON."""
        return [
            {"class_id": class_id, "class_name": self.names[class_id], "score": score, "box": box}
            for class_id, score, box in zip(
                self.class_ids.tolist(),
                self.scores.astype(float).round(6).tolist(),
                self.boxes.astype(float).round(3).tolist(),
                strict=True,
            )
        ]
