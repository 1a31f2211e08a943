"""A frozen graph, as one .pb file."""

from pathlib import Path

from ..graph.freeze import add_detections, describe_graph, keep_output_names
from ..models.model import Model
from ..models.pb_file import PbFile
from .frozen import frozen_graph
from .options import ExportOptions


def write(source: Model | PbFile, options: ExportOptions, path: Path) -> None:
    graph_def, description = frozen_graph(source, options)
    if description.kind == "detections":
        add_detections(graph_def, description)
    else:
        keep_output_names(graph_def, description)
        describe_graph(graph_def, description)
    path.write_bytes(graph_def.SerializeToString())
