"""A parser that drops no value, and knows what other tools call our flags."""

import argparse
import difflib
from collections.abc import Sequence
from typing import Any, NoReturn

from ..support.errors import InputError

# Ours for each, in the order of preference among those that a command has.
_OTHER_TOOLS = {
    ("--conf", "--conf-thres", "--confidence", "--thresh", "--threshold"): ("--score",),
    ("--iou-thres", "--nms-thres", "--nms-threshold"): ("--iou",),
    ("--lr", "--lr0"): ("--learning-rate",),
    ("--epochs", "--iterations", "--max-batches"): ("--steps",),
    ("--batch-size",): ("--batch",),
    ("--img", "--imgsz", "--img-size", "--input-size"): ("--size",),
    ("--config", "--model-def"): ("--cfg",),
    ("--out", "--save-dir", "--project"): ("--output",),
    ("--weights", "--model", "--checkpoint", "--ckpt"): ("--model", "--weights", "--checkpoint"),
}


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(
            formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **options
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")

    def parse_command(self, words: Sequence[str]) -> argparse.Namespace:
        actions, given = self._option_string_actions, set()
        for word in words[: words.index("--") if "--" in words else None]:
            flag = word.partition("=")[0]
            if flag in actions:
                # A flag that collects its values loses none.
                if actions[flag] in given and actions[flag].nargs != "+":
                    self.error(f"{flag} is given twice; give it once")
                given.add(actions[flag])
            elif flag.startswith("-") and flag.lstrip("-")[:1].isalpha() and " " not in word:
                ours = self._nearest(f"--{flag.lstrip('-').lower().replace('_', '-')}")
                self.error(f"there is no flag {flag}" + (f"; ours is {ours}" if ours else ""))
        return self.parse_intermixed_args(words)

    def _nearest(self, flag: str) -> str | None:
        known = self._option_string_actions
        meant = [ours for theirs, flags in _OTHER_TOOLS.items() if flag in theirs for ours in flags]
        meant += difflib.get_close_matches(flag, known, 1, 0.8)
        return next((ours for ours in meant if ours in known), None)
