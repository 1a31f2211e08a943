"""Any model that still holds its weights, into memory. Only a checkpoint needs TensorFlow."""

from ..support.errors import InputError
from .checkpoint_files import check_parts, read_sidecar
from .darknet_files import read_darknet_model
from .description import Description
from .locate import Format, ModelFile
from .model import NO_OPTIONS, Model, ModelOptions
from .onnx_file import read_onnx_description
from .pb_file import read_pb
from .tflite_file import read_tflite_description


def load_model(file: ModelFile, options: ModelOptions = NO_OPTIONS) -> Model:
    path = file.path
    match file.format:
        case Format.WEIGHTS:
            return read_darknet_model(path, options)
        case Format.CHECKPOINT:
            check_parts(path)
            stored = read_sidecar(path)
            description = stored and options.apply_to_stored(stored, path)
            from .checkpoint_reader import read_checkpoint

            return read_checkpoint(path, description, options)
        case Format.PB | Format.SAVED_MODEL:
            graph = read_pb(file)
            options.apply_to_stored(graph.description, path)
            model = graph.model()
            return Model(options.apply(model.description), model.weights)
        case Format.CFG:
            raise InputError(
                "a cfg holds no weights; give the .weights file, and this as --cfg", path
            )
    raise InputError(
        f"a finished {file.format.value} cannot be converted; "
        "start from the .weights, checkpoint or .pb that it was made from",
        path,
    )


def describe_model(file: ModelFile) -> Description:
    """What a frozen or exported model says about itself."""
    match file.format:
        case Format.TFLITE:
            return read_tflite_description(file.path)
        case Format.ONNX:
            return read_onnx_description(file.path)
    return read_pb(file).description
