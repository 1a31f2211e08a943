"""Running a .tflite file in LiteRT."""

from pathlib import Path
from queue import SimpleQueue

from ai_edge_litert.interpreter import Interpreter

from ..models.description import INPUT_NAME, Description
from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.parallel import usable_cores
from .reloading import ReloadingRuntime


class _Interpreters:
    """An interpreter serves one caller at a time, so each caller waits for an idle one."""

    def __init__(self, path: Path, description: Description, count: int, threads: int) -> None:
        self._idle: SimpleQueue[Interpreter] = SimpleQueue()
        network = description.network
        try:
            for _ in range(count):
                interpreter = Interpreter(model_path=str(path), num_threads=threads)
                interpreter.allocate_tensors()
                self._idle.put(interpreter)
            ends = (*interpreter.get_input_details(), *interpreter.get_output_details())
            indices = {end["name"]: end["index"] for end in ends}
            self._input = indices[INPUT_NAME]
            self._outputs = [indices[head.name] for head in network.heads]
        except (ValueError, RuntimeError, KeyError):
            raise InputError("LiteRT cannot run this file; make or copy it again", path) from None

    def __call__(self, picture: Floats) -> list[Floats]:
        interpreter = self._idle.get()
        try:
            interpreter.set_tensor(self._input, picture)
            interpreter.invoke()
            return [interpreter.get_tensor(index) for index in self._outputs]
        finally:
            self._idle.put(interpreter)


class LiteRtRuntime(ReloadingRuntime):
    def __init__(self, path: Path, description: Description, threads: int | None) -> None:
        cores = threads or usable_cores()
        super().__init__(
            path,
            lambda: _Interpreters(path, description, count=1, threads=cores),
            lambda: _Interpreters(path, description, count=2, threads=cores // 2),
            threads,
        )
