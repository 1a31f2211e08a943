"""Other ports' files give the heads that Keras and slim give, and nothing else passes for one."""

import logging
import shutil

import h5py
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from PIL import Image

from core import Detector, InputError, describe_model, inspect_model
from core.cli import run_command
from core.darknet.cfg_writer import format_cfg
from core.darknet.forward import feature_maps
from core.darknet.stock import COCO_NAMES, TINY_ANCHORS, stock_network
from core.graph.builder import build_network
from core.graph.checkpoint import assign_weights
from core.models import hdf5
from core.models.checkpoint_files import variable_names
from core.models.loading import load_model
from core.models.model import ModelOptions
from core.support import errors
from core.training.pretrained import read_pretrained
from tests import helpers
from tests.models.port_models import full_network, keras_model, slim_checkpoint, tiny_network

INPUTS = np.random.default_rng(1).random((1, 64, 96, 3), np.float32)
ANCHORS = "8,9,  12,20,  25,22,  30,41,  50,44,  61,60"
TINY = ModelOptions(anchors=ANCHORS, size="96x64")
FULL = ModelOptions(size="96x64")
MYSTIC_TINY = ["detector/yolo-v3-tiny"]
TINY_CFG = format_cfg(stock_network("yolov3-tiny").with_classes(2))

pytestmark = pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")


def command(*words):
    assert run_command(list(map(str, words))) == 0


def assert_heads(model, expected):
    found = feature_maps(model.description.network, model.weights, INPUTS[0])
    for ours, theirs in zip(found, expected, strict=True):
        assert np.std(theirs) > 0.1
        assert np.abs(ours - theirs[0]).max() < helpers.HEAD_TOLERANCE


def masks(description):
    return [head.layer.mask for head in description.network.heads]


def refusal(path, options=TINY):
    with pytest.raises(InputError) as caught:
        load_model(path, options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.fixture(autouse=True)
def _notes(caplog):
    caplog.set_level(logging.INFO, "core")


@pytest.fixture(scope="module")
def keras():
    return pytest.importorskip("tf_keras")


@pytest.fixture(scope="module")
def tiny(keras, tmp_path_factory):
    """A model of two classes whose first layers have no number, its folder and its heads."""
    keras.backend.clear_session()
    model, folder = keras_model(keras, tiny_network, 2), tmp_path_factory.mktemp("keras")
    model.save(folder / "whole.h5")
    model.save_weights(folder / "weights.h5")
    yield model, folder, model(INPUTS)
    shutil.rmtree(folder)


@pytest.fixture
def copy(tiny, tmp_path):
    path = shutil.copy(tiny[1] / "weights.h5", tmp_path / "copy.h5")
    yield path
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("name", ["whole.h5", "weights.h5"])
def test_tiny_keras(tiny, name):
    _, folder, heads = tiny
    model = load_model(folder / name, TINY)
    assert_heads(model, heads)
    assert masks(model.description) == [(3, 4, 5), (1, 2, 3)]
    assert model.description.resize == "letterbox"
    assert describe_model(folder / name, **TINY._asdict()) == model.description


@pytest.mark.slow
def test_full_keras_with_numbers_that_pass_100(keras, tmp_path):
    for _ in range(40):
        keras.layers.Conv2D(1, 1)
    model, path = keras_model(keras, full_network, 80), tmp_path / "full.h5"
    heads = model(INPUTS)
    for save in (model.save, model.save_weights):
        save(path)
        ours = load_model(path, FULL)
        assert_heads(ours, heads)
        assert ours.description.names == COCO_NAMES
        path.unlink()


@pytest.mark.slow
def test_the_trainers_model_and_a_stated_epsilon(keras, tmp_path, caplog):
    body = keras_model(keras, tiny_network, 2, epsilon=3e-3)
    loss = keras.layers.Lambda(lambda heads: heads[0], name="yolo_loss")(body.outputs)
    model, optimiser = keras.Model(body.input, loss), keras.optimizers.Adam()
    model.compile(optimiser, "mse")
    optimiser.build(model.trainable_weights[:2])
    model.save(tmp_path / "trained.h5")
    path = (tmp_path / "trained.h5").rename(tmp_path / "trained.hdf5")
    assert_heads(load_model(path, TINY), body(INPUTS))
    assert "left out 5 of 64 arrays, as training state: 5 optimizer_weights" in caplog.text
    assert "only converted" not in caplog.text


def test_another_cfg(keras, tmp_path):
    def network(ops, x, outputs):
        return [ops.output(ops.conv(ops.conv(x, 16, 3, 2), 32, 3, 2), outputs)]

    model, cfg = keras_model(keras, network, 1), tmp_path / "other.cfg"
    model.save(tmp_path / "other.h5")
    layer = "[convolutional]\nbatch_normalize=1\nsize=3\nstride=2\npad=1\nactivation=leaky\n"
    cfg.write_text(
        f"[net]\nwidth=96\nheight=64\nchannels=3\n{layer}filters=16\n{layer}filters=32\n"
        "[convolutional]\nsize=1\nfilters=18\nactivation=linear\n"
        "[yolo]\nclasses=1\nnum=3\nanchors=9,9,20,20,30,30\n"
    )
    assert_heads(load_model(tmp_path / "other.h5", ModelOptions(cfg)), [model(INPUTS)])
    assert "has 3 convolutions; if it was converted" in refusal(tmp_path / "other.h5")
    cfg.write_text(cfg.read_text().replace("filters=32", "filters=8"))
    assert "needs [3, 3, 16, 8]" in refusal(tmp_path / "other.h5", ModelOptions(cfg))


def test_a_cfg_is_obeyed_and_the_ports_mask_is_named(tiny, tmp_path, caplog):
    (cfg := tmp_path / "tiny.cfg").write_text(TINY_CFG)
    assert masks(load_model(tiny[1] / "whole.h5", ModelOptions(cfg)).description)[1] == (0, 1, 2)
    assert "second mask 1,2,3" in caplog.text


def test_anchors_are_never_guessed(tiny):
    path = tiny[1] / "weights.h5"
    assert "fits yolov3-tiny with 2 classes, but does not hold its anchors" in refusal(path, FULL)
    found = inspect_model(path)
    assert (found.description, found.network.classes) == (None, 2)


@pytest.mark.slow
def test_epsilon_survives_training_mode(tiny):
    """Where the stored statistics are the batch's own, training starts from Keras's function."""
    model, folder, _ = tiny
    batch = np.random.default_rng(2).random((8, 64, 96, 3), np.float32)
    trained = type(model).from_config(model.get_config())
    trained.set_weights(model.get_weights())
    for layer in trained.layers:
        layer.momentum = 0.0
    expected = trained(batch, training=True)
    trained.save_weights(folder / "settled.h5")
    ours = load_model(folder / "settled.h5", TINY)
    network = ours.description.network
    with tf.Graph().as_default(), tf.Session() as session:
        heads = build_network(network, tf.constant(batch), is_training=True)
        assign_weights(session, variable_names(network), ours.weights)
        found = session.run(heads)
    # Keras stores the unbiased variance, which at 48 cells is 2% above the batch's.
    for head, theirs in zip(found, expected, strict=True):
        assert np.std(head - theirs) < 0.03 * np.std(theirs)


@pytest.mark.slow
def test_a_keras_file_goes_through_every_command(tiny, tmp_path, capsys):
    _, folder, heads = tiny
    path, photo = folder / "weights.h5", tmp_path / "photo.png"
    Image.fromarray(helpers.picture(120, 70)).save(photo)
    (tmp_path / "anchors.txt").write_text(f"{ANCHORS}\n")
    (tmp_path / "classes.txt").write_text("cat\ndog\n")
    given = ["--anchors", tmp_path / "anchors.txt", "--names", tmp_path / "classes.txt"]
    given += ["--size", "96x64"]
    command("convert", "--weights", path, "--output", tmp_path / "m", "--freeze", *given)
    command("export", "--model", path, "--output", tmp_path / "back.weights", *given)
    for name in ("m", "m.pb", "back.weights"):
        model = load_model(tmp_path / name)
        assert_heads(model, heads)
        assert (model.description.names, masks(model.description)[1]) == (("cat", "dog"), (1, 2, 3))
    command("verify", "--model", tmp_path / "m.pb", "--against", path, *given)
    command("inspect", path, *given)
    assert "(Keras .h5 file)" in capsys.readouterr().out
    direct = Detector(path, runtime="numpy", **TINY._asdict()).detect(photo)
    stored = Detector(tmp_path / "m.pb", runtime="tensorflow").detect(photo)
    assert len(direct) and np.allclose(direct.boxes, stored.boxes, atol=0.01)
    shutil.rmtree(tmp_path)


def test_training_takes_a_file_without_its_anchors(tiny):
    pretrained = read_pretrained(tiny[1] / "weights.h5", ModelOptions())
    assert pretrained.is_detector and not pretrained.knows_anchors


KERNEL = "conv2d/conv2d/kernel:0"
VARIANCE = "batch_normalization_3/batch_normalization_3/moving_variance:0"


def replaced(name, *arguments, **keywords):
    def change(file):
        del file[name]
        file.create_dataset(name, *arguments, **keywords)

    return change


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        (lambda file: file.create_dataset("dense/kernel:0", (2, 2), "f4"), "(dense/kernel:0)"),
        (lambda file: file.copy(KERNEL, "conv2d/again/kernel:0"), "1 of its 60 arrays"),
        (lambda file: file.pop("conv2d_12"), "has 12 convolutions"),
        (lambda file: file.pop(VARIANCE), "needs beta, gamma, kernel, moving_mean, moving_var"),
        (lambda file: file.create_group("mish_1"), "other activations"),
        (lambda file: file.update(x=h5py.ExternalLink("other.h5", "/")), "'x' is a link"),
        (lambda file: file.update(x=h5py.SoftLink("/x")), "'x' is a link"),
        (lambda file: file.attrs.update(model_config="[" * 10**5), "model_config is damaged"),
        (lambda file: file.attrs.update(model_config=[1, 2]), "model_config is damaged"),
        (replaced(KERNEL, (3, 3, 3, 16), "f4", external="other.bin"), "in another file"),
        (replaced(KERNEL, (3, 3, 3, 16), "f4"), "holds no floats"),
        (replaced(KERNEL, data=np.full((3, 3, 3, 16), b"1")), "holds no floats"),
        (replaced(KERNEL, (3, 3, 10**9, 16), "f4", chunks=(1, 1, 1, 16)), "too large"),
        (replaced(VARIANCE, (10**12,), "f4", chunks=(16,)), "needs [128]"),
        (replaced(VARIANCE, data=np.full(128, 1e300)), "non-finite"),
        (replaced(VARIANCE, data=np.full(128, -1.0)), "negative variances"),
    ],
)
def test_changed_files_are_refused(copy, change, phrase):
    with h5py.File(copy, "r+") as file:
        change(file)
    assert phrase in refusal(copy)


def test_damage_to_the_structure_is_refused_or_harmless(copy):
    rng, expected, refused = np.random.default_rng(0), describe_model(copy, anchors=ANCHORS), 0
    content = np.memmap(copy, np.uint8, "r+", shape=20_000)  # the first groups' headers
    for _ in range(25):
        places = rng.integers(0, len(content), 20)
        content[places] ^= 0xFF
        content.flush()
        try:
            assert describe_model(copy, anchors=ANCHORS) == expected
        except InputError as error:
            assert "\n" not in str(error)
            refused += 1
        content[places] ^= 0xFF
    assert refused


def test_other_files_are_refused(keras, copy, monkeypatch):
    content = copy.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(hdf5, "MAX_ENTRIES", 50)
        assert "over 50 entries" in refusal(copy)
        patch.setattr(errors, "is_installed", lambda module: False)
        assert 'pip install ".[keras]"' in refusal(copy)
    for start, phrase in [
        (content[: len(content) // 2], "cut short"),
        (b"", "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ]:
        copy.write_bytes(start)
        assert phrase in refusal(copy)
    other = keras.Sequential([keras.layers.Dense(2, input_shape=[3])])
    for name, save, phrase in [
        ("other.h5", other.save, "no place in a model of qqwweee's"),
        ("other.keras", other.save, "zip archive"),
        ("other.weights.h5", other.save_weights, "does not keep the order"),
    ]:
        save(str(copy.with_name(name)))
        assert phrase in refusal(copy.with_name(name))
    keras_model(keras, tiny_network, 2, slope=0.3).save(copy)
    assert "other activations" in refusal(copy)


@pytest.mark.slow
def test_mystic_tiny_with_training_state(tmp_path, caplog):
    def train():
        loss = tf.add_n([tf.reduce_sum(each) for each in tf.trainable_variables()[:3]])
        tf.train.AdamOptimizer().minimize(loss, tf.train.get_or_create_global_step())

    heads = slim_checkpoint(tmp_path / "m", tiny_network, MYSTIC_TINY, 80, INPUTS, train)
    model = load_model(tmp_path / "m", FULL)
    assert_heads(model, heads)
    assert masks(model.description) == [(3, 4, 5), (0, 1, 2)]
    assert model.description.network.heads[0].layer.anchors == TINY_ANCHORS
    assert (model.description.resize, model.resize_reason) == (
        "letterbox",
        "as in mystic123's port",
    )
    assert "left out 9 of 68 arrays, as training state: 3 Adam, 3 Adam_1, beta1_p" in caplog.text


@pytest.mark.slow
def test_checkpoints_with_more_or_other_variables(tmp_path):
    def stray():
        tf.get_variable("classifier/weights", [4, 2])

    slim_checkpoint(tmp_path / "a", tiny_network, MYSTIC_TINY, 2, INPUTS, stray)
    assert "1 of its 60 arrays (classifier/weights)" in refusal(tmp_path / "a")
    heads = slim_checkpoint(tmp_path / "b", tiny_network, ["mine"], 2, INPUTS)
    assert "add --cfg" in refusal(tmp_path / "b")
    (cfg := tmp_path / "b.cfg").write_text(TINY_CFG)
    assert_heads(load_model(tmp_path / "b", FULL._replace(cfg=cfg)), heads)
    shutil.rmtree(tmp_path)


@pytest.mark.slow
def test_wizyoung_and_mystic_full(tmp_path):
    scopes = ["yolov3/darknet53_body", "yolov3/yolov3_head"]
    heads = slim_checkpoint(tmp_path / "wizyoung", full_network, scopes, 80, INPUTS)
    reader = tf.train.NewCheckpointReader(str(tmp_path / "wizyoung"))
    old = list(reader.get_variable_to_shape_map())
    new = [name.replace(scopes[0], "detector/darknet-53") for name in old]
    new = [name.replace(scopes[1], "detector/yolo-v3") for name in new]
    tf.raw_ops.SaveV2(
        prefix=str(tmp_path / "mystic123"),
        tensor_names=new,
        shape_and_slices=[""] * len(new),
        tensors=list(map(reader.get_tensor, old)),
    )
    for port in ("wizyoung", "mystic123"):
        model = load_model(tmp_path / port, FULL)
        assert_heads(model, heads)
        assert model.description.resize == "letterbox" and port in model.resize_reason
    shutil.rmtree(tmp_path)
