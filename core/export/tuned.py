"""A frozen network that is stored with its CPU rewrites."""

from ..darknet.network import Network
from ..models.graph_def import Graph
from ..models.pb_file import MAX_BYTES
from ..runtimes.rewrites.tune import ANY_BATCH, tune
from ..support.errors import InputError

_ROOM_FOR_NODES = 2**24  # bytes


def tune_for_storing(plain: Graph, network: Network) -> Graph:
    """It takes any batch size."""
    graph = tune(plain, network, ANY_BATCH)
    size = sum(node.attr["value"].nbytes for node in graph.values() if node.op == "Const")
    if size > MAX_BYTES - _ROOM_FOR_NODES:
        raise InputError(
            f"the tuned graph would take {size / 2**30:.1f} GB, and a graph holds 2; drop --tuned"
        )
    return graph
