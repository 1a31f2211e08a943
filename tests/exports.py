"""What the tests of exports share."""

import numpy as np

from core.cli import run_command


def export(model, output, *words):
    assert run_command(["export", *map(str, ["--model", model, "--output", output, *words])]) == 0
    return output


def assert_same_records(actual, expected):
    """The same rows but for float32's rounding, which may also swap two of almost one score."""
    assert len(actual) == len(expected)
    ours, theirs = (
        np.array([[row["class_id"], 100 * row["score"], *row["box"]] for row in rows]).reshape(
            -1, 6
        )
        for rows in (actual, expected)
    )
    close = np.abs(ours[:, None] - theirs).max(axis=2) < 0.02
    assert close.any(axis=0).all()
    assert close.any(axis=1).all()
