"""The `yolov3` command. Only this package prints or exits.

A command is a module with `EXAMPLE`, `add_arguments(parser)` and `run(arguments) -> status`.
"""

import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from .. import __version__
from ..support.errors import InputError
from . import terminal
from .parser import Parser

COMMANDS = {
    "convert": "turn Darknet weights into a TensorFlow checkpoint",
    "freeze": "turn a checkpoint into one .pb file for inference",
    "detect": "find objects in pictures, folders, video or a camera",
    "inspect": "describe a model, or the labelled data of --data",
    "verify": "prove that a converted model gives what its source does",
    "eval": "measure a model's accuracy on labelled data",
    "anchors": "fit anchors to labelled data",
    "export": "write a model for TensorFlow Serving, LiteRT, ONNX or Darknet",
    "bench": "time a model on this machine",
    "train": "train or fine-tune a model on labelled data",
    "sample-data": "draw a small labelled dataset of shapes",
}
BAD_INPUT = 2


def _command_list() -> Parser:
    listing = "\n".join(f"  {name:13}{summary}" for name, summary in COMMANDS.items())
    parser = Parser(
        prog="yolov3",
        usage="yolov3 COMMAND [options]",
        description=f"YOLOv3 on TensorFlow, with Darknet's own results.\n\ncommands:\n{listing}",
        epilog="example:\n  yolov3 detect photo.jpg --model yolov3-tiny --output pictures",
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of the above")
    parser.add_argument("--version", action="version", version=f"yolov3-slim {__version__}")
    return parser


def run_command(words: Sequence[str], command: str | None = None) -> int:
    """Run one command line. A script that stands for one command names it in `command`."""
    program = None
    if command is None:
        command = str(_command_list().parse_args(words[:1] or ["--help"]).command)
        program, words = f"yolov3 {command}", words[1:]
    module = import_module(f".{command.replace('-', '_')}", __name__)
    parser = Parser(
        prog=program,
        description=f"{COMMANDS[command][0].upper()}{COMMANDS[command][1:]}.",
        epilog=f"example:\n  {module.EXAMPLE}",
    )
    module.add_arguments(parser)
    return int(module.run(parser.parse_command(words)))


def main(command: str | None = None) -> int:
    """The process's entry point: it takes over the terminal and turns errors into one line."""
    terminal.take_over()
    # NumPy's idle threads then spin for a millisecond, and not for twenty, on a core that we need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "22")
    # `kill` and a closed terminal then clean up as Ctrl-C does. nohup's choice stands.
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        status = run_command(sys.argv[1:], command)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # Python flushes once more on its way out, which must not meet the closed pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError, MemoryError) as error:
        if terminal.debugging():
            raise
        print(f"error: {_explain(error)}", file=sys.stderr)
        return BAD_INPUT


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'could not write the results'}: {error.strerror}"
    if isinstance(error, MemoryError):
        return "out of memory; try a smaller size or batch"
    return str(error)
