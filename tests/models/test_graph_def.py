"""Our reader of the wire format, against TensorFlow's own."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from core.graph.nodes import to_graph_def
from core.models.formats import PB, ModelFile
from core.models.graph_def import stored_nodes
from core.models.pb_file import network_graph, read_pb
from core.support.errors import InputError
from tests.helpers import cfg_text, freeze, seeded_model


@pytest.mark.parametrize("dtype", [tf.float32, tf.int32, tf.int64, tf.bfloat16])
@pytest.mark.parametrize(
    ("value", "shape"), [(-3, []), (0, []), (7, [2, 3]), ([-1, 300], [2]), ([[1], [-2]], [2, 1])]
)
def test_constants_in_each_of_their_encodings(dtype, value, shape):
    with tf.Graph().as_default() as graph:
        expected = tf.get_static_value(tf.constant(value, dtype, shape, name="c"))
    node = stored_nodes(memoryview(graph.as_graph_def().SerializeToString()))["c"].read()
    np.testing.assert_array_equal(node.attr["value"], expected, strict=True)


def test_a_graph_comes_back_as_it_was():
    model = seeded_model(cfg_text("every_layer"))
    original = freeze(model, "heads")
    nodes = stored_nodes(memoryview(original.SerializeToString()))
    read = network_graph(nodes, model.description.network)
    written = {node.name: node for node in to_graph_def(read.values()).node}
    assert len(written) == len(original.node)
    for node in original.node:
        if node.op == "Const":
            ours, theirs = (
                tf.make_ndarray(n.attr["value"].tensor) for n in (written[node.name], node)
            )
            np.testing.assert_array_equal(ours, theirs, strict=True)
        elif node.op != "Placeholder":
            assert written[node.name] == node


def test_a_cut_or_random_file_is_refused(small_pb, tmp_path):
    rng, content, path = np.random.default_rng(0), small_pb.read_bytes(), tmp_path / "bad.pb"
    damaged = [content[:length] for length in rng.integers(1, len(content) - 10, 40)]
    damaged += [rng.bytes(length) for length in rng.integers(1, 200, 200)]
    for bad in (*damaged, bytes(10_000_000), b"\xff" * 100):
        path.write_bytes(bad)
        with pytest.raises(InputError, match=r"cut short|not written by"):
            read_pb(ModelFile(PB, path))
