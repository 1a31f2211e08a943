"""Steady speed of the library against its peers, which take turns in processes of their own."""

import argparse
import math
import os
import resource
import time
from multiprocessing import get_context
from multiprocessing.connection import Connection

from benchmarks import files as model_files
from benchmarks.contenders import CONTENDERS, FLOAT32, REDUCED
from benchmarks.files import Files
from benchmarks.report import Timings, print_report
from core.support.parallel import usable_cores

_TURN_SECONDS = {False: 0.1, True: 0.5}  # for one picture at a time, and for a stream
_SETTLING_SECONDS = 0.03  # for the last contender's threads to stop spinning


def _serve(name: str, files: Files, stream: bool, referee: Connection) -> None:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    contender = CONTENDERS[name]
    work = contender.load(files.get(contender.file), files, stream)
    unit = 2 * usable_cores() if stream else 1

    def seconds_each(count: int) -> float:
        start = time.perf_counter()
        work(count)
        return (time.perf_counter() - start) / count

    seconds_each(unit)
    count = unit * math.ceil(_TURN_SECONDS[stream] / (unit * seconds_each(unit)))
    referee.send(None)
    while True:
        referee.recv()
        referee.send((seconds_each(count), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))


def race(names: list[str], files: Files, stream: bool, rounds: int) -> dict[str, Timings]:
    context, pipes, processes = get_context("spawn"), {}, []
    for name in names:
        files.get(CONTENDERS[name].file)
        pipes[name], far_end = context.Pipe()
        processes.append(
            context.Process(target=_serve, args=(name, files, stream, far_end), daemon=True)
        )
        processes[-1].start()
        far_end.close()
        pipes[name].recv()
    results = {name: Timings() for name in names}
    for _ in range(rounds):
        for name, pipe in pipes.items():
            time.sleep(_SETTLING_SECONDS)
            pipe.send(None)
            seconds, results[name].peak_memory = pipe.recv()
            results[name].seconds.append(seconds)
    for process in processes:
        process.kill()
        process.join()
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    model_files.add_arguments(parser)
    parser.add_argument("--stream", action="store_true", help="time throughput, not one picture")
    parser.add_argument("--reduced", action="store_true", help="bfloat16 and int8, not float32")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, metavar="NAME")
    arguments = parser.parse_args()
    names = arguments.only or list(REDUCED if arguments.reduced else FLOAT32)
    for files in Files.for_each_size(arguments):
        title = f"{files.weights.stem} {files.size}, {'stream' if arguments.stream else 'one'}"
        print_report(title, race(names, files, arguments.stream, arguments.rounds))


if __name__ == "__main__":
    main()
