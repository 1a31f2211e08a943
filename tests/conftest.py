import os
import subprocess
import sys
from unittest import mock

import pytest

from tests.helpers import SHARED, freeze, seeded_model, write_darknet

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reports its use unless told not to


@pytest.fixture(scope="session", autouse=True)
def _no_downloads(tmp_path_factory):
    """No test reaches the user's cache or a real mirror."""
    empty = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(empty))
        patch.setenv("YOLOV3_MIRRORS", empty.as_uri())
        yield


@pytest.fixture(autouse=True)
def _own_environment():
    """A command that runs in this process sets variables that no later process may inherit."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def shared():
    """The reference material beside the checkout. CI must have it."""
    if not (SHARED / "reference").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("../shared is missing")
    return SHARED


@pytest.fixture(scope="session")
def darknet_seeded(shared, tmp_path_factory):
    """Gives the path of the weights that the reference heads of a cfg were computed with."""
    folder = tmp_path_factory.mktemp("seeded")

    def weights(name):
        path = folder / f"{name}.weights"
        if not path.exists():
            tool, cfg = shared / "tools" / "seeded_model.py", next(shared.glob(f"*/{name}.cfg"))
            subprocess.run([sys.executable, tool, cfg, path], check=True)
        return path

    yield weights
    for path in folder.iterdir():
        path.unlink()  # a gigabyte in all


@pytest.fixture(scope="session")
def small_model():
    return seeded_model()


@pytest.fixture(scope="session")
def small_files(small_model, tmp_path_factory):
    """The small model's .weights and .cfg."""
    return write_darknet(small_model, tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="session")
def small_pb(small_model, tmp_path_factory):

    path = tmp_path_factory.mktemp("frozen") / "small.pb"
    path.write_bytes(freeze(small_model).SerializeToString())
    return path
