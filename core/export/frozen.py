"""The frozen network that every format but Darknet's is made from."""

from dataclasses import replace

import tensorflow.compat.v1 as tf

from ..graph.freeze import describe_graph, heads_graph
from ..graph.nodes import to_graph_def
from ..models.description import Description
from ..models.model import Model
from ..models.pb_file import PbFile
from .bfloat16 import to_bfloat16
from .options import ExportOptions
from .tuned import tune_graph


def frozen_network(
    source: Model | PbFile, options: ExportOptions
) -> tuple[tf.GraphDef, Description]:
    """A graph of kind `heads`, and the description of the file that it is for."""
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
        heads = to_graph_def(source.heads.values())
        describe_graph(heads, description)
        return heads, description
    heads = heads_graph(source)
    if options.precision == "bfloat16":
        return to_bfloat16(heads, description), description
    return tune_graph(heads, description) if options.tuned else (heads, description)
