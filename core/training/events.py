"""The log as TensorBoard reads it."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from .history import TERMS, Metrics

_LOSSES = ("total", *TERMS)
_PERCENTAGES = ("ap50", "ap75", "f1")


class EventWriter:
    """Each start of a run has a file of its own. A full disk is left for a checkpoint to report."""

    def __init__(self, folder: Path, first_step: int) -> None:
        self._file = tf.io.TFRecordWriter(str(folder / f"events.out.tfevents.{time.time_ns()}"))
        self._append(file_version="brain.Event:2")
        # TensorBoard then forgets the steps that a crash has undone.
        self._append(step=first_step, session_log=tf.SessionLog(status=tf.SessionLog.START))

    def _append(self, **fields: Any) -> None:
        with suppress(tf.errors.OpError):
            self._file.write(tf.Event(wall_time=time.time(), **fields).SerializeToString())
            self._file.flush()

    def write(self, row: Metrics) -> None:
        scalars = {f"loss/{name}": getattr(row, name) for name in _LOSSES}
        scalars["learning_rate"] = row.learning_rate
        for name in _PERCENTAGES:
            if (share := getattr(row, name)) is not None:
                scalars[f"validation/{name.upper()}"] = 100 * share
        values = [{"tag": tag, "simple_value": it} for tag, it in scalars.items() if it is not None]
        self._append(step=row.step, summary=tf.Summary(value=values))

    def close(self) -> None:
        with suppress(tf.errors.OpError):
            self._file.close()
