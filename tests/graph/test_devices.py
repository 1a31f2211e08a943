"""Setting up and naming devices. GPUs are stood in for."""

import pytest
import tensorflow.compat.v1 as tf

from core.graph import devices

GPU = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")


def stand_in_gpus(monkeypatch, gpus):
    for name in ("get_visible_devices", "list_physical_devices"):
        monkeypatch.setattr(tf.config, name, lambda kind: gpus)


def test_a_gpu_is_named_grows_its_memory_and_computes_in_full_float32(monkeypatch):
    stand_in_gpus(monkeypatch, [GPU])
    settings, growing = tf.config.experimental, {}
    monkeypatch.setattr(settings, "set_memory_growth", growing.__setitem__)
    monkeypatch.setattr(settings, "get_device_details", lambda gpu: {"device_name": "Tesla T4"})
    settings.enable_tensor_float_32_execution(True)
    devices.set_up_devices()
    assert growing == {GPU: True}
    assert not settings.tensor_float_32_execution_enabled()
    assert devices.device_name() == "GPU, Tesla T4"


@pytest.mark.parametrize(
    ("usable", "visible", "is_noted"), [([], "0", True), ([], "-1", False), ([GPU], "0", False)]
)
def test_a_gpu_that_tensorflow_cannot_use_is_noted(
    tmp_path, monkeypatch, caplog, usable, visible, is_noted
):
    (program := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Tesla T4'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    stand_in_gpus(monkeypatch, usable)
    devices.note_unusable_gpu()
    assert ('pip install ".[gpu]"' in caplog.text) == is_noted
