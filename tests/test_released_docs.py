"""Every import that the README and docs of 0.1.0 show still works."""

import pytest

# `describe_model` was in core.graph.loading. It alone has moved, as the changelog says.
RELEASED = {
    "core": "Detector InputError draw common slim yolov3",
    "core.common": "layer_defaults",
    "core.darknet.cfg": "read_cfg",
    "core.darknet.stock": "COCO_ANCHORS",
    "core.datasets.read": "read_dataset",
    "core.detection.postprocess": "find_objects",
    "core.detection.resize": "network_input",
    "core.evaluation.report": "EVAL_SCORE evaluate",
    "core.graph.builder": "build_network",
    "core.heads.decode": "decode_heads",
    "core.heads.loss": "detection_loss",
    "core.media.folders": "files_under",
    "core.media.images": "load_pixels",
    "core.media.video": "read_video",
    "core.models.locate": "locate",
    "core.runtimes.openvino_import": "openvino",
    "core.slim": "add_arg_scope arg_scope batch_norm conv2d",
}


@pytest.mark.parametrize("module", RELEASED)
def test_a_released_import_works(module):
    names = RELEASED[module].split()
    imported = __import__(module, fromlist=names)  # what `from module import names` calls
    assert [name for name in names if not hasattr(imported, name)] == []
