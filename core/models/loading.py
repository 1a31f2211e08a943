"""The one way from any file to a `Model`, or to its description alone."""

from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..support.errors import InputError
from ..support.files import PathName
from .darknet_files import complete_options
from .description import Description
from .formats import WEIGHTS, ModelFile
from .locate import locate
from .model import NO_OPTIONS, Model, ModelKeywords, ModelOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

ModelSource = PathName | ModelFile | Model


def _reader(file: ModelFile) -> Any:
    return import_module(f".{file.format.reader}", __package__)


def find_model(model: ModelSource) -> ModelFile | Model:
    """Look a path or name up once, for those who go on to use it several times."""
    return model if isinstance(model, Model) else locate(model)


def describe_model(model: ModelSource, **options: "Unpack[ModelKeywords]") -> Description:
    """What any model says about itself: its network, names, resize mode, kind and precision."""
    source, given = find_model(model), ModelOptions(**options)
    if isinstance(source, Model):
        return given.apply(source.description)
    description: Description = _reader(source).describe(source, given)
    return description


def load_model(model: ModelSource, options: ModelOptions = NO_OPTIONS) -> Model:
    source = find_model(model)
    if isinstance(source, Model):
        return replace(source, description=options.apply(source.description))
    if not source.format.holds_weights:
        raise InputError(
            f"a finished {source.format.title} cannot be converted; "
            "start from the .weights, checkpoint or .pb that it was made from",
            source.path,
        )
    loaded: Model = _reader(source).load(source, options)
    return loaded


def model_files(model: ModelSource, options: ModelOptions = NO_OPTIONS) -> list[PathName]:
    """Every file that goes into the model, and so must not be written over."""
    source = find_model(model)
    if isinstance(source, Model):
        return options.files
    if source.format is WEIGHTS:
        options = complete_options(source.path, options)
    return [*source.files, *options.files]
