"""Training speed: our whole step against PyTorch's bare one, on yolov3-tiny at 416.

    pip install torch
    python benchmarks/training.py --data ../shared/datasets/bccd

Ours reads and augments pictures, matches anchors, takes the real loss and trains every layer.
PyTorch gets one ready tensor, a sum of squares for a loss, and its faster memory format.
Both use AdamW. The contestants take turns, each in a new process.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from core.darknet import layers
from core.darknet.network import Network
from core.darknet.stock import stock_network
from core.datasets.read import read_dataset
from core.models.model import ModelOptions
from core.support.processor import prefer_onednn
from core.training.pretrained import read_pretrained
from core.training.recipe import PRECISIONS, Recipe
from core.training.start import starting_model

MODEL = "yolov3-tiny"
CONTESTANTS = ("yolov3-slim", "pytorch", "pytorch-channels-last")
WARM_UP = 3


def our_step(arguments: argparse.Namespace) -> Callable[[], object]:
    prefer_onednn()  # as the command does
    from core.training.batches import Batches
    from core.training.cluster import ALONE
    from core.training.session import TrainingSession
    from core.training.strategy import Strategy

    dataset = read_dataset(arguments.data)
    # Stretching fills the whole square, so that both sides work on as many pixels.
    options = ModelOptions(cfg=MODEL, resize="stretch")
    names = tuple(map(str, range(dataset.classes)))
    model = starting_model(read_pretrained(None, options), dataset, names, options, seed=0).model
    recipe = Recipe(batch=arguments.batch, precision=arguments.precision, freeze=0)
    batches = Batches(dataset.images, model.description, recipe)
    assert batches.canvas() == model.description.network.size
    session = TrainingSession(model, recipe, batches, Strategy(ALONE, threads=None))
    steps = itertools.count(1)
    return lambda: session.take_step(next(steps))


def torch_layers(network: Network) -> Any:
    from torch import nn

    convolutions = {conv.position: conv for conv in network.convolutions}
    modules = nn.ModuleList()
    for position, layer in enumerate(network.layers):
        parts: list[Any] = []
        if isinstance(layer, layers.Convolutional):
            shape = (convolutions[position].kernel_shape[2], layer.filters, layer.size)
            parts = [nn.Conv2d(*shape, layer.stride, layer.padding, bias=not layer.batch_normalize)]
            if layer.batch_normalize:
                parts += [nn.BatchNorm2d(layer.filters), nn.LeakyReLU(0.1, inplace=True)]
        elif isinstance(layer, layers.Maxpool):
            parts = [nn.ReplicationPad2d((0, 1, 0, 1))] if layer.stride == 1 else []
            parts.append(nn.MaxPool2d(layer.size, layer.stride))
        elif isinstance(layer, layers.Upsample):
            parts = [nn.Upsample(scale_factor=layer.stride)]
        modules.append(nn.Sequential(*parts))
    return modules


def torch_step(arguments: argparse.Namespace) -> Callable[[], object]:
    import torch

    network = stock_network(MODEL).with_classes(read_dataset(arguments.data).classes)
    is_last = arguments.only == "pytorch-channels-last"
    layout = torch.channels_last if is_last else torch.contiguous_format
    modules = torch_layers(network).to(memory_format=layout)
    optimiser = torch.optim.AdamW(modules.parameters(), fused=True)
    inputs = torch.rand(arguments.batch, 3, *network.size[::-1]).contiguous(memory_format=layout)

    def step() -> None:
        outputs: list[Any] = []
        losses, x = [], inputs
        with torch.autocast("cpu", torch.bfloat16, enabled=arguments.precision == "bfloat16"):
            for layer, module in zip(network.layers, modules, strict=True):
                if isinstance(layer, layers.Route):
                    parts = [outputs[source] for source in layer.sources]
                    x = torch.cat(parts, 1) if len(parts) > 1 else parts[0]
                outputs.append(x := module(x))
                if isinstance(layer, layers.Yolo):
                    losses.append(x.float().square().mean())
        optimiser.zero_grad()
        torch.stack(losses).sum().backward()
        optimiser.step()

    return step


def images_per_second(arguments: argparse.Namespace) -> float:
    step = (our_step if arguments.only == CONTESTANTS[0] else torch_step)(arguments)
    for _ in range(WARM_UP):
        step()
    began = time.perf_counter()
    for _ in range(arguments.steps):
        step()
    return float(arguments.steps * arguments.batch / (time.perf_counter() - began))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", required=True, help="labelled pictures, as for `yolov3 train`")
    parser.add_argument("--precision", choices=PRECISIONS, default="float32")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--steps", type=int, default=12, help="timed steps in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=CONTESTANTS, help="time this one, in this process")
    arguments = parser.parse_args()
    if arguments.only:
        print(images_per_second(arguments))
        return
    rates: dict[str, list[float]] = {name: [] for name in CONTESTANTS}
    for _ in range(arguments.rounds):
        for name, measured in rates.items():
            command = [sys.executable, *sys.argv, "--only", name]
            process = subprocess.run(command, capture_output=True, text=True)
            if process.returncode:
                sys.exit(process.stderr)
            measured.append(float(process.stdout))
    medians = [statistics.median(measured) for measured in rates.values()]
    for (name, measured), median in zip(rates.items(), medians, strict=True):
        print(f"{name:22} {median:5.1f} images/s ({min(measured):.1f} to {max(measured):.1f})")
    print(f"{medians[0] / max(medians[1:]):.2f} times PyTorch's better figure")


if __name__ == "__main__":
    main()
