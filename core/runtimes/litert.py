"""Running a .tflite file in LiteRT."""

from queue import SimpleQueue

from ai_edge_litert.interpreter import Interpreter

from ..models.description import INPUT_NAME
from ..models.formats import ModelFile
from ..models.tflite_file import bare_network
from ..support.arrays import Floats
from ..support.errors import CannotRun
from ..support.parallel import usable_cores
from .base import Engine, Request


def load(request: Request) -> Engine:
    """An interpreter serves one caller at a time, so each caller waits for an idle one."""
    assert isinstance(request.source, ModelFile)
    path, threads = request.source.path, request.threads or usable_cores()
    network, is_bare = request.description.network, request.description.kind == "heads"
    file, content = (str(path), None) if is_bare else (None, bare_network(path, network))
    idle: SimpleQueue[Interpreter] = SimpleQueue()
    try:
        for _ in range(request.side_by_side):
            interpreter = Interpreter(file, content, num_threads=threads // request.side_by_side)
            interpreter.allocate_tensors()
            idle.put(interpreter)
        ends = (*interpreter.get_input_details(), *interpreter.get_output_details())
        indices = {end["name"]: end["index"] for end in ends}
        source = indices[INPUT_NAME]
        outputs = [indices[head.name] for head in network.heads]
    except (ValueError, RuntimeError, KeyError):
        raise CannotRun("LiteRT cannot run this file; make or copy it again", path) from None

    def run(batch: Floats) -> list[Floats]:
        interpreter = idle.get()
        try:
            interpreter.set_tensor(source, batch)
            interpreter.invoke()
            return [interpreter.get_tensor(index) for index in outputs]
        finally:
            idle.put(interpreter)

    return run
