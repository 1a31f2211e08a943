"""Running a frozen graph in a TensorFlow session."""

import tensorflow.compat.v1 as tf

from core.darknet.weights import Floats
from core.detection.description import INPUT_NAME, Description


class TensorFlowRuntime:
    def __init__(self, heads_graph: bytes, description: Description, threads: int | None) -> None:
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(tf.GraphDef.FromString(heads_graph), name="")
        config = tf.ConfigProto(intra_op_parallelism_threads=threads or 0)
        self._session = tf.Session(graph=graph, config=config)
        self._outputs = [f"{head.name}:0" for head in description.network.heads]

    def run(self, batch: Floats) -> list[Floats]:
        return list(self._session.run(self._outputs, {f"{INPUT_NAME}:0": batch}))

    def close(self) -> None:
        self._session.close()
