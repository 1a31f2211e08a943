"""A Darknet cfg on its own, which describes a model and holds none."""

from ..darknet.cfg import read_cfg
from ..support.errors import InputError
from .description import Description
from .formats import ModelFile
from .model import Model, ModelOptions, describe_network


def describe(file: ModelFile, options: ModelOptions) -> Description:
    return options.apply(describe_network(read_cfg(file.path)))


def load(file: ModelFile, options: ModelOptions) -> Model:
    raise InputError("a cfg holds no weights; give the .weights file, and this as --cfg", file.path)
