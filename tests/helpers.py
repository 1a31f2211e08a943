"""What several test files need: seeded models, the command line, and the reference tolerances."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from core.darknet.cfg import parse_cfg
from core.darknet.cfg_writer import format_cfg
from core.darknet.identify import identify_whole
from core.darknet.weights import BatchNorm, ConvWeights, write_weights
from core.models.model import Model, describe_network

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
HEAD_TOLERANCE = 1e-3


def cfg_text(name="small"):
    return (ROOT / "tests" / "cfg" / f"{name}.cfg").read_text()


def seeded_weights(network, seed=0):
    """Untrained weights that keep activations near 1, so that a few boxes pass any threshold."""
    rng = np.random.default_rng(seed)
    weights = []
    for conv in network.convolutions:
        shape, filters = conv.kernel_shape, conv.layer.filters
        kernel = rng.normal(0, np.sqrt(1.6 / np.prod(shape[:3])), shape)
        arrays = [kernel, rng.normal(0, 0.2, filters)]
        if conv.layer.batch_normalize:
            spread = 10 ** rng.uniform(-2, 0, filters)  # small variances show a wrong epsilon
            arrays[0] = kernel * spread
            arrays += [rng.uniform(0.8, 1.2, filters), rng.normal(0, 0.1, filters) * spread]
            arrays += [spread**2]
        kernel, bias, *statistics = (array.astype(np.float32) for array in arrays)
        weights.append(ConvWeights(kernel, bias, BatchNorm(*statistics) if statistics else None))
    return weights


def seeded_model(text=None, seed=0):
    network = parse_cfg(text or cfg_text())
    return Model(describe_network(network), seeded_weights(network, seed))


def write_darknet(model, folder, name="model"):
    """Return the paths of the .weights and the .cfg."""
    weights, cfg = folder / f"{name}.weights", folder / f"{name}.cfg"
    write_weights(weights, model.weights)
    cfg.write_text(format_cfg(model.description.network))
    return weights, cfg


def picture(width, height, seed=0):
    """Smooth coloured blobs, as RGB bytes."""
    coarse = np.random.default_rng(seed).integers(0, 256, (7, 9, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def yolov3(*words, **options):
    """Run the command in a process of its own. `core.cli.run_command` is the quick way."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **options.pop("env", {})}
    command = [sys.executable, "-m", "core", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, env=environment, **options)


def assert_refused(process, *phrases):
    assert process.returncode == 2, process.stderr
    assert process.stdout == ""
    assert len(process.stderr.splitlines()) == 1, process.stderr
    for phrase in phrases:
        assert phrase in process.stderr


def reference_runs(shared):
    """Darknet's detections, grouped by model, second mask and resize mode."""
    groups = {}
    for line in (shared / "reference" / "detections.jsonl").read_text().splitlines():
        run = json.loads(line)
        key = (run["model"], tuple(run.get("second_mask", ())), run["resize"])
        groups.setdefault(key, []).append(run)
    return groups


def assert_matches_darknet(records, run, image_size, description, threshold=0.25):
    """Within 0.01 in score and one network pixel; only borderline boxes may be missing or extra."""
    pixel = np.divide(image_size, description.network.size)
    if description.resize == "letterbox":
        pixel = np.full(2, pixel.max())
    unmatched = list(records)
    for expected in run["detections"]:
        box = np.clip(expected["box"], 0, np.tile(image_size, 2))
        for found in unmatched:
            if (
                found["class_id"] == expected["class_id"]
                and abs(found["score"] - expected["score"]) <= 0.01
                and (np.abs(found["box"] - box) <= np.tile(pixel, 2)).all()
            ):
                unmatched.remove(found)
                break
        else:
            assert expected["score"] <= threshold + 0.01, f"{run['image']}: missing {expected}"
    extra = [found for found in unmatched if found["score"] > threshold + 0.01]
    assert not extra, f"{run['image']}: extra {extra}"


def freeze(model, kind="detections"):
    """A frozen graph of this kind, in memory."""
    from core.graph.freeze import add_detections, heads_graph
    from core.graph.frozen import frozen_nodes

    graph_def = heads_graph(frozen_nodes(model), model.description)
    if kind == "detections":
        add_detections(graph_def, model.description)
    return graph_def


def load_graph(graph_def):
    """A session on the graph, as a user who has nothing but TensorFlow would open it."""
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    return tf.Session(graph=graph)


def run_detections(session, images, **thresholds):
    """Each picture's rows from a graph of kind `detections`, in the form of `records()`."""
    feeds = {f"{name}:0": value for name, value in {"images": images, **thresholds}.items()}
    outputs = session.run(["classes:0", "scores:0", "boxes:0", "num_detections:0"], feeds)
    return [
        [{"class_id": classes[n], "score": scores[n], "box": boxes[n]} for n in range(count)]
        for classes, scores, boxes, count in zip(*outputs, strict=True)
    ]


def read_weights(path, network):
    return identify_whole(path, network).read()
