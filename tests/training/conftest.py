import logging

import pytest

from core.datasets.sample import write_sample_data
from tests.training.runs import MICRO, SHORT, command, micro


@pytest.fixture(scope="package")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    write_sample_data(folder, 160, 20)
    (folder / "micro.cfg").write_text(MICRO)
    return folder


@pytest.fixture(scope="package")
def unbroken(shapes, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    command(*micro(shapes, run, *SHORT))
    return run


@pytest.fixture(autouse=True)
def _notes_but_no_plots(monkeypatch, request, caplog):
    """Plots take longer than these runs do."""
    caplog.set_level(logging.INFO, "core")
    if "learnt" not in request.fixturenames:
        monkeypatch.setattr("core.training.history.can_plot", lambda: False)
