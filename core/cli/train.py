"""`yolov3 train`"""

import argparse
import logging
import shlex
from typing import Any

from ..detection.placement import RESIZE_MODES
from ..support.errors import InputError
from ..support.processor import prefer_onednn
from ..support.size import Size
from ..training.history import Metrics
from ..training.recipe import CHOICES, Recipe, flag_for
from ..training.run import TrainingResult, resume_training, train
from . import options

EXAMPLE = "yolov3 train --data my-dataset --weights yolov3-tiny --output runs/mine"

log = logging.getLogger(__name__)

_DEFAULTS = Recipe().settings()


def layers(text: str) -> int | str:
    if text in ("early", "backbone"):
        return text
    return 0 if text in ("none", "0") else options.count(text)


def _add_setting(group: Any, name: str, meaning: str, **keywords: Any) -> None:
    """The flag's own default is None, which tells what was given from what was not."""
    default = _DEFAULTS[name]
    if isinstance(default, bool):
        keywords["action"], default = argparse.BooleanOptionalAction, "on" if default else "off"
    elif name in CHOICES:
        keywords["choices"] = CHOICES[name]
    else:
        keywords = {"type": type(default), "metavar": "N", **keywords}
    text = meaning if "(default" in meaning else f"{meaning} (default: {default})"
    group.add_argument(flag_for(name), help=text, **keywords)


def _add_data_and_model(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("validation (default: the val split, else a tenth held out)")
    group.add_argument("--val-data", metavar="PATH", help="other labelled data to validate on")
    group.add_argument("--val-split", metavar="NAME", help="the part of the data to validate on")
    group.add_argument(
        "--hold-out", type=options.fraction, metavar="SHARE", help="0 trains on every picture"
    )

    group = parser.add_argument_group("the model")
    group.add_argument(
        "--weights",
        metavar="FILE|NAME",
        help="a detector with any classes, an earlier run, or a backbone such as darknet53.conv.74 "
        "(default: from scratch)",
    )
    group.add_argument(
        "--cfg",
        metavar="FILE|NAME",
        help="a Darknet .cfg, yolov3, yolov3-tiny or yolov3-spp (default: as --weights)",
    )
    group.add_argument("--names", metavar="FILE", help="class names (default: the data's)")
    group.add_argument(
        "--anchors",
        metavar="fit|keep|LIST|FILE",
        help="default: keep a model's own if any of its classes stay, else fit them to the data; "
        "new anchors mean new output layers",
    )
    group.add_argument(
        "--size", type=Size.parse, metavar="416|WxH", help="default: the model's own, else 416"
    )
    group.add_argument(
        "--resize", choices=RESIZE_MODES, help="default: the model's own, else letterbox"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_data(parser, required=False)
    parser.add_argument("--output", metavar="DIR", help="a new folder for the run")
    parser.add_argument(
        "--resume",
        nargs="?",
        const="",
        metavar="DIR",
        help="go on with the run in this folder, or in --output",
    )
    parser.add_argument("--threads", type=options.count, help="processor threads (default: all)")
    parser.add_argument(
        "--trusted-network",
        action="store_true",
        help="start the workers that TF_CONFIG names, although whoever can reach their ports can "
        "run code in them",
    )
    _add_data_and_model(parser)

    group = parser.add_argument_group("the schedule")
    group.add_argument(
        "--recipe",
        choices=("default", "cfg"),
        help="cfg: train with Darknet's optimiser and loss, as the cfg sets them; flags still win",
    )
    steps = f"(default: 30 epochs and at least {Recipe.steps}; fewer in crowds, more from scratch)"
    _add_setting(group, "steps", f"updates of the weights {steps}")
    _add_setting(group, "batch", "pictures that pass through the network together")
    _add_setting(group, "accumulate", "batches to a step")
    _add_setting(group, "optimizer", "sgd is Darknet's, and has its rate and decay")
    _add_setting(
        group, "learning_rate", "its peak (default: 0.002, less with few boxes or known classes)"
    )
    _add_setting(
        group,
        "warmup",
        "steps up to that peak (default: a twentieth; at least 50 with known classes)",
    )
    _add_setting(group, "momentum", "of the gradients")
    _add_setting(group, "weight_decay", "of the kernels (default: 0.5, less in long runs)")
    _add_setting(group, "ema", "what the weights' average keeps at each step; 0 turns it off")
    _add_setting(
        group, "freeze_batch_norm", "keep its statistics (default: on, if no class is new)"
    )
    _add_setting(
        group,
        "freeze",
        "leading layers that stay as they are (default: early, if they are trained)",
        type=layers,
        metavar="early|backbone|none|N",
    )
    _add_setting(group, "precision", "of the activations")
    _add_setting(group, "save_every", "steps between checkpoints (default: an eighth of all)")
    _add_setting(group, "seed", "of new weights, the order and the augmentation")

    group = parser.add_argument_group("augmentation")
    _add_setting(group, "zoom", "the largest factor, in or out")
    _add_setting(group, "jitter", "the largest change of each side and of the position")
    _add_setting(group, "flip", "none, if left and right matter")
    _add_setting(group, "mosaic", "the share of inputs that are made of four pictures")
    _add_setting(group, "hue", "the largest turn of the colour circle")
    _add_setting(group, "saturation", "the largest factor, up or down")
    _add_setting(group, "exposure", "the largest factor, up or down")
    _add_setting(group, "multi_scale", "a new input size every ten steps")
    _add_setting(
        group, "plain_steps", "last steps with only flips (default: a quarter, up to 5 epochs)"
    )

    group = parser.add_argument_group("the loss")
    _add_setting(group, "lambda_conf", "the weight of the confidence term")
    _add_setting(group, "lambda_class", "the weight of the class term")
    _add_setting(group, "lambda_loc", "the weight of the box term")
    _add_setting(
        group,
        "ignore_threshold",
        "no confidence loss for a non-positive above this IoU (default: 0.5, known classes 0.7)",
    )
    _add_setting(group, "anchor_threshold", "every anchor above this IoU is a positive")
    _add_setting(group, "box_loss", "squared is the documented one")
    _add_setting(group, "size_weight", "weigh the box term by Darknet's 2 - w*h")
    _add_setting(group, "soft_confidence", "a positive's target is its IoU, in place of 1")
    _add_setting(
        group,
        "balance_anchors",
        "those with few boxes weigh more (default: on, if no class is known)",
    )


def _report(result: TrainingResult, best: Metrics) -> None:
    detect = f"yolov3 detect PICTURE --model {shlex.quote(str(result.folder))}"
    if best.step == 0:
        log.info(
            "no step beat the starting model, so it stays the best; the trained one is %s",
            result.folder / "last",
        )
    if best.ap50 is not None:
        pictures = "validation" if result.is_validated else "training"
        log.info(
            "the best checkpoint is step %d, with AP50 %.2f on the %s pictures",
            *(best.step, 100 * best.ap50, pictures),
        )
    if best.f1:
        log.info("its F1 is highest, at %.2f, with the threshold %s", 100 * best.f1, best.score)
        detect += f" --score {best.score}"
    log.info("try it: %s", detect)


def run(arguments: argparse.Namespace) -> int:
    prefer_onednn()
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    if not given.get("stored_pixels"):
        given.pop("stored_pixels", None)  # a switch that is left out says nothing
    output, resume = given.pop("output", None), given.pop("resume", None)
    folder = resume or output
    if not folder or (output or folder) != folder:
        raise InputError("give the run's folder once, as --output runs/mine or --resume runs/mine")
    if resume is not None:
        result = resume_training(folder, **given)
    elif "data" in given:
        result = train(output=folder, **given)
    else:
        raise InputError("give the labelled pictures as --data; `yolov3 sample-data` draws some")
    if result.best:
        _report(result, result.best)
    return 0
