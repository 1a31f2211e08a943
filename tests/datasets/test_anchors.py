import numpy as np
import pytest
from PIL import Image

from core.cli import run_command
from core.darknet.text import read_anchors
from core.datasets.anchors import box_sizes, fit_anchors, mean_best_iou
from core.datasets.read import read_dataset
from core.support.errors import InputError
from core.support.size import Size
from tests import labelled


def test_sizes_are_those_that_the_network_sees(tmp_path):
    dataset = read_dataset(labelled.beside(tmp_path))
    # 100x80 fills 200x160, and 64x128 shrinks to 80x160.
    letterbox = box_sizes(dataset, Size(320, 160))
    np.testing.assert_allclose(letterbox, [[80, 80], [200, 160], [20, 130]])
    stretch = box_sizes(dataset, Size(320, 160), "stretch")
    np.testing.assert_allclose(stretch, [[128, 80], [320, 160], [80, 130]])


def test_mean_best_iou_by_hand():
    sizes = np.float32([[10, 10], [20, 10]])
    assert mean_best_iou(sizes, ((10, 10), (40, 40))) == pytest.approx((1 + 0.5) / 2)


@pytest.mark.parametrize("seed", range(3))
def test_planted_clusters_are_found(seed):
    planted = np.float32([[12, 20], [60, 15], [40, 90], [250, 200]])
    spread = np.random.default_rng(seed).lognormal(0, 0.08, (400, 4, 2))
    sizes = np.float32(planted * spread).reshape(-1, 2)
    np.testing.assert_allclose(fit_anchors(sizes, 4, seed), planted, rtol=0.02)
    assert fit_anchors(sizes, 9, seed) == fit_anchors(sizes, 9, seed)


def test_too_few_sizes_are_refused():
    with pytest.raises(InputError, match="the data has 1"):
        fit_anchors(np.full((50, 2), 30, np.float32), 3)


def test_the_output_is_ready_for_the_anchors_flag(tmp_path, capsys):
    data, plot = labelled.beside(tmp_path / "data"), tmp_path / "plots/anchors.png"
    words = ["anchors", "--data", str(data), "--count", "3", "--size", "320x160", "--plot"]
    assert run_command([*words, str(plot)]) == 0
    printed = capsys.readouterr().out
    assert read_anchors(printed) == ((20, 130), (80, 80), (200, 160))
    assert "mean best IoU 1.000" in printed
    with Image.open(plot) as chart:
        assert len(chart.getcolors(1 << 20)) > 10
    with pytest.raises(InputError, match="also an input"):
        run_command([*words, str(data / "a.png")])


def test_fitted_anchors_beat_the_stock_ones_on_bccd(shared, capsys):
    run_command(["anchors", "--data", str(shared / "datasets/bccd")])
    fitted, stock = capsys.readouterr().out.split("mean best IoU ")[1].split()[:2]
    assert float(fitted.rstrip(";")) > 0.87 > 0.7 > float(stock)
