"""Each way to run the network. The peers get the plain graph, set up as their own docs advise.

A contender loads a file and returns a function that works through so many pictures: one after
another on all the cores, or for a stream, in whichever way gives the most per second.
"""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from benchmarks.files import Files
from benchmarks.peer_int8 import noise
from core.detector import Detector
from core.media.images import load_pixels
from core.models.description import INPUT_NAME
from core.support.parallel import usable_cores

Work = Callable[[int], object]


def _in_lanes(lanes: Sequence[Callable[[], object]]) -> Work:
    """Share the pictures among these functions, each on a thread of its own."""

    def run(lane: Callable[[], object], count: int) -> None:
        for _ in range(count):
            lane()

    if len(lanes) == 1:
        return partial(run, lanes[0])
    pool = ThreadPoolExecutor(len(lanes))
    return lambda count: list(pool.map(run, lanes, repeat(count // len(lanes))))


def _lanes_and_threads(stream: bool) -> tuple[int, int]:
    return (usable_cores(), 1) if stream else (1, usable_cores())


def _opencv(path: Path, files: Files, stream: bool) -> Work:
    import cv2

    blob = noise(files.size).transpose(0, 3, 1, 2).copy()
    lanes, threads = _lanes_and_threads(stream)
    cv2.setNumThreads(threads)

    def forward(net: cv2.dnn.Net) -> object:
        net.setInput(blob)
        return net.forward(net.getUnconnectedOutLayersNames())

    nets = [cv2.dnn.readNet(str(path), str(files.cfg)) for _ in range(lanes)]
    return _in_lanes([partial(forward, net) for net in nets])


def _tensorflow(path: Path, files: Files, stream: bool) -> Work:
    import tensorflow.compat.v1 as tf

    graph_def = tf.GraphDef.FromString(path.read_bytes())
    outputs = [f"{node.name}:0" for node in graph_def.node if node.name.startswith("feature_map_")]
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    lanes, threads = _lanes_and_threads(stream)
    config = tf.ConfigProto(intra_op_parallelism_threads=threads)
    run = partial(
        tf.Session(graph=graph, config=config).run, outputs, {f"{INPUT_NAME}:0": noise(files.size)}
    )
    return _in_lanes([run] * lanes)


def _onnxruntime(path: Path, files: Files, stream: bool) -> Work:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    lanes, options.intra_op_num_threads = _lanes_and_threads(stream)
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return _in_lanes([partial(session.run, None, {INPUT_NAME: noise(files.size)})] * lanes)


def _openvino(path: Path, files: Files, stream: bool, precision: str = "f32") -> Work:
    from core.runtimes.openvino_import import openvino

    core, picture = openvino.Core(), noise(files.size)
    model = core.read_model(path)
    model.reshape(picture.shape)
    config = {"INFERENCE_PRECISION_HINT": precision} if precision else {}
    if stream:
        config |= {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(usable_cores())}
    compiled = core.compile_model(model, "CPU", config)
    requests = [compiled.create_infer_request() for _ in range(_lanes_and_threads(stream)[0])]
    shared = {"share_inputs": True, "share_outputs": True}
    return _in_lanes([partial(request.infer, [picture], **shared) for request in requests])


def _litert(path: Path, files: Files, stream: bool) -> Work:
    from ai_edge_litert.interpreter import Interpreter

    lanes, threads = _lanes_and_threads(stream)
    interpreters = [Interpreter(str(path), num_threads=threads) for _ in range(lanes)]
    for interpreter in interpreters:
        interpreter.allocate_tensors()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], noise(files.size))
    return _in_lanes([interpreter.invoke for interpreter in interpreters])


def _detector(path: Path, runtime: str | None, stream: bool) -> Detector:
    return Detector(path, runtime=runtime, pictures=math.inf if stream else None)


def _our_network(path: Path, files: Files, stream: bool, runtime: str = "tensorflow") -> Work:
    run = partial(_detector(path, runtime, stream).runtime.run, noise(files.size))
    return _in_lanes([run, run] if stream else [run])


def _our_detector(path: Path, files: Files, stream: bool, runtime: str | None = None) -> Work:
    """From a decoded photo to final boxes."""
    detector, pixels = _detector(path, runtime, stream), load_pixels(files.photos[0])
    if stream:
        return lambda count: list(detector.stream(repeat(pixels, count)))
    return _in_lanes([partial(detector.detect, pixels)])


class Contender(NamedTuple):
    file: str  # one of the kinds that `Files` makes
    load: Callable[[Path, Files, bool], Work]


# Names that begin with "our" are this project. Ratios are to the fastest other one in the run.
FLOAT32 = {
    "opencv": Contender("weights", _opencv),
    "tensorflow": Contender("heads.pb", _tensorflow),
    "onnxruntime": Contender("float32.onnx", _onnxruntime),
    "openvino": Contender("heads.pb", _openvino),
    "litert": Contender("float32.tflite", _litert),
    "our-tensorflow-network": Contender("default.pb", _our_network),
    "our-tensorflow-detector": Contender(
        "default.pb", partial(_our_detector, runtime="tensorflow")
    ),
    "our-openvino-network": Contender("default.pb", partial(_our_network, runtime="openvino")),
    "our-default-detector": Contender("default.pb", _our_detector),
}
REDUCED = {
    "openvino-defaults": Contender("heads.pb", partial(_openvino, precision="")),
    "openvino-int8": Contender("peer-int8.onnx", partial(_openvino, precision="")),
    "onnxruntime-int8": Contender("peer-int8.onnx", _onnxruntime),
    "litert-int8": Contender("peer-int8.tflite", _litert),
    "our-openvino-bfloat16": Contender("bfloat16.pb", partial(_our_network, runtime="openvino")),
    "our-litert-int8": Contender("int8.tflite", partial(_our_network, runtime="litert")),
    "our-openvino-int8": Contender("int8.tflite", partial(_our_network, runtime="openvino")),
}
# A graph stored with --tuned, run as the peers run the plain one.
STORED = {
    "our-tuned-file-tensorflow": Contender("tuned.pb", _tensorflow),
    "our-tuned-file-openvino": Contender("tuned.pb", _openvino),
}
CONTENDERS = FLOAT32 | REDUCED | STORED
