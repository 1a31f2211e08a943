"""The frozen network that every format but Darknet's is made from."""

from dataclasses import replace

import tensorflow.compat.v1 as tf

from ..graph.freeze import heads_graph
from ..graph.frozen import frozen_nodes
from ..models.description import Description
from ..models.graph_def import Graph
from ..models.model import Model
from ..models.pb_file import PbFile
from .bfloat16 import to_bfloat16
from .options import ExportOptions
from .tuned import tune_for_storing


def frozen_network(source: Model | PbFile, options: ExportOptions) -> tuple[Graph, Description]:
    """The bare network, and the description of the file that it is for."""
    own = source.description
    description = replace(
        own,
        kind=options.kind,
        precision=options.precision,
        score=own.score if options.score is None else float(options.score),
        iou=own.iou if options.iou is None else float(options.iou),
        max_detections=options.detection_limit,
    )
    if isinstance(source, PbFile):
        return source.heads, description
    if options.precision == "bfloat16":
        return to_bfloat16(frozen_nodes(source), own.network), description
    if options.tuned:
        return tune_for_storing(frozen_nodes(source), own.network), replace(description, tuned=True)
    return frozen_nodes(source), description


def frozen_graph(source: Model | PbFile, options: ExportOptions) -> tuple[tf.GraphDef, Description]:
    """The same as a GraphDef of kind `heads`."""
    network, description = frozen_network(source, options)
    return heads_graph(network, description), description
