import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from core import InputError
from core.media import depth
from core.media.folders import files_under
from core.media.images import image_size, load_image, load_pixels
from tests.helpers import ROOT, picture

RGB = picture(40, 24)
GREY = RGB[..., 1]


def as_rgb(grey):
    return np.dstack([grey] * 3)


def oriented(path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(RGB).save(path, exif=exif, lossless=True)
    return path


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(tmp_path, monkeypatch, suffix, orientation):
    monkeypatch.setattr("core.media.images._STRIP_PIXELS", 280)  # several, the last one short
    path = oriented(tmp_path / f"a{suffix}", orientation)
    with Image.open(path) as stored:
        expected = np.asarray(ImageOps.exif_transpose(stored))
    assert image_size(path) == ((24, 40) if orientation > 4 else (40, 24))
    np.testing.assert_array_equal(load_pixels(path), expected)
    np.testing.assert_array_equal(load_pixels(load_image(path)), expected)
    with Image.open(path) as opened:
        np.testing.assert_array_equal(load_pixels(opened), expected)


def test_orientation_6_is_a_quarter_turn_clockwise(tmp_path):
    np.testing.assert_array_equal(load_pixels(oriented(tmp_path / "a.png", 6)), np.rot90(RGB, -1))


def test_damaged_exif_leaves_the_picture_as_stored(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png", exif=b"Exif\0\0nonsense")
    np.testing.assert_array_equal(load_pixels(tmp_path / "a.png"), RGB)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("8.png", GREY),
        ("16.png", GREY.astype(np.uint16) * 257),
        ("16.tif", GREY.astype(np.uint16) * 257),
        ("16be.tif", (GREY.astype(np.uint16) * 256 + GREY).astype(">u2")),
        ("16.pgm", GREY.astype(np.int32) * 257),
        ("32.tif", GREY.astype(np.int32)),
        ("unit.tif", GREY.astype(np.float32) / 255),
        ("float.tif", GREY.astype(np.float32)),
    ],
)
def test_grey_of_any_depth(tmp_path, name, values):
    Image.fromarray(values).save(tmp_path / name)
    np.testing.assert_array_equal(load_pixels(tmp_path / name), as_rgb(GREY))


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_sensors_bits_in_16_are_scaled(tmp_path, caplog, bits):
    depth._note_depth.cache_clear()
    rgba = np.dstack([RGB, np.full_like(GREY, 255)])
    deep = np.rint(rgba * ((2**bits - 1) / 255)).astype(np.uint16)
    opaque = np.dstack([deep[..., :3], np.full(GREY.shape, 65535, np.uint16)])
    for values, expected in ((deep[..., 1], as_rgb(GREY)), (deep[..., :3], RGB), (opaque, RGB)):
        np.testing.assert_array_equal(load_pixels(values), expected)
        bgr = values if values.ndim == 2 else values[..., [2, 1, 0, 3][: values.shape[2]]]
        for name, compression in (("a.png", 1), ("raw.tif", 1), ("lzw.tif", 5)):
            options = [cv2.IMWRITE_TIFF_COMPRESSION, compression] if "tif" in name else []
            cv2.imwrite(str(tmp_path / name), bgr, options)
            with Image.open(tmp_path / name) as opened:
                for source in (tmp_path / name, (tmp_path / name).read_bytes(), opened, opened):
                    np.testing.assert_array_equal(load_pixels(source), expected)
    assert caplog.text.count(f"read as {bits}-bit") == (bits < 16)


def with_sbit(values, bits):
    png = cv2.imencode(".png", values if values.ndim == 2 else values[..., ::-1])[1].tobytes()
    chunk = b"sBIT" + bytes([bits] * (1 if values.ndim == 2 else 3))
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return png[:33] + framed + png[33:]


def netpbm(values, maxval):
    head = b"P%d 40 24 %d " % (5 if values.ndim == 2 else 6, maxval)
    return head + values.astype(">u2").tobytes()


@pytest.mark.parametrize("levels", [GREY, RGB])
def test_a_stated_depth_keeps_a_dark_picture_dark(caplog, levels):
    depth._note_depth.cache_clear()
    dark = levels // 20
    twelve, sixteen = (np.rint(dark * (top / 255)).astype(np.uint16) for top in (4095, 65535))
    twelve += 3  # as a sensor, which leaves no gaps between its levels
    files = [with_sbit(twelve, 12), with_sbit(twelve << 4, 12), with_sbit(sixteen, 16)]
    files.append(netpbm(twelve, 4095))
    for values, top in ((twelve, 4095), (sixteen, 65535)) if levels is GREY else ():
        Image.fromarray(values).save(tiff := io.BytesIO(), "TIFF", tiffinfo={281: top})
        files.append(tiff.getvalue())
    for content in files:
        opened = Image.open(io.BytesIO(content))
        for source in (content, opened, opened):
            np.testing.assert_array_equal(load_pixels(source), load_pixels(dark))
    assert not caplog.text


@pytest.mark.parametrize("levels", [GREY, RGB])
@pytest.mark.parametrize("top", [4095, 65535])
def test_netpbm_as_opencv_writes_it_states_no_depth(levels, top):
    content = netpbm(np.rint(levels * (top / 255)), 65535)
    np.testing.assert_array_equal(load_pixels(content), load_pixels(levels))


@pytest.mark.parametrize("suffix", [".tif", ".gif", ".webp", ".png", ".mpo"])
def test_further_pages_are_noted_once(tmp_path, caplog, suffix):
    first, *rest = (Image.new("RGB", (8, 8), colour) for colour in ("white", "red", "blue"))
    first.save(path := tmp_path / f"a{suffix}", save_all=True, append_images=rest)
    first.save(tmp_path / f"one{suffix}")
    for source in (path, path, tmp_path / f"one{suffix}"):
        assert load_pixels(source).min() > 250
    note = f"{path}: only the first of its 3 pages or frames is read"
    assert caplog.messages == ([] if suffix == ".mpo" else [note])  # a photo and its previews


def test_heic_is_known_by_its_content(tmp_path):
    heif = pytest.importorskip("pillow_heif").from_pillow(Image.fromarray(RGB))
    heif.save(tmp_path / "a.jpg", quality=-1, chroma=444)
    script = (  # in a process where nothing has taught Pillow the format
        "import sys; from core.media.images import *;"
        "print(image_size(sys.argv[1]), load_pixels(open(sys.argv[1], 'rb')).shape)"
    )
    words = [sys.executable, "-c", script, tmp_path / "a.jpg"]
    assert subprocess.check_output(words, cwd=ROOT, text=True) == "40x24 (24, 40, 3)\n"


def test_bytes_open_files_and_other_libraries_arrays(tmp_path):
    class Tensor:
        def __array__(self):
            return np.rot90(RGB, -1) / 255

    class Download:
        def read(self):
            return content

    content = oriented(tmp_path / "a.png", 6).read_bytes()
    just_written = io.BytesIO()
    just_written.write(content)
    with open(tmp_path / "a.png", "rb") as file:
        for source in (content, bytearray(content), just_written, file, Download(), Tensor()):
            np.testing.assert_array_equal(load_pixels(source), np.rot90(RGB, -1))
            np.testing.assert_array_equal(load_image(source), np.rot90(RGB, -1))
    with pytest.raises(InputError, match=r"a\.png: could not be read: .*closed file"):
        load_pixels(file)


@pytest.mark.parametrize(
    ("mode", "name", "tolerance"),
    [("CMYK", "a.jpg", 6), ("CMYK", "a.tif", 0), ("P", "a.gif", 20), ("RGB", "a.heic", 1)],
)
def test_colour_modes(tmp_path, mode, name, tolerance):
    if name.endswith(".heic"):
        heif = pytest.importorskip("pillow_heif").from_pillow(Image.fromarray(RGB))
        heif.save(tmp_path / name, quality=-1, chroma=444)
    else:
        Image.fromarray(RGB).convert(mode).save(tmp_path / name)
    assert np.abs(load_pixels(tmp_path / name) - RGB.astype(int)).mean() <= tolerance


def test_transparency_shows_white(tmp_path):
    rgba = np.array([[[10, 20, 30, 255], [10, 20, 30, 0], [0, 0, 0, 51]]], np.uint8)
    expected = [[[10, 20, 30], [255, 255, 255], [204, 204, 204]]]
    Image.fromarray(rgba).save(tmp_path / "a.png")
    assert load_pixels(tmp_path / "a.png").tolist() == load_pixels(rgba).tolist() == expected
    palette = Image.new("P", (1, 1))
    palette.save(tmp_path / "b.png", transparency=0)
    assert load_pixels(tmp_path / "b.png").tolist() == [[[255, 255, 255]]]


@pytest.mark.parametrize("mode", Image.MODES)
def test_every_mode_that_pillow_has(mode):
    pixels = load_pixels(Image.new(mode, (3, 2)))
    assert (pixels.shape, pixels.dtype) == ((2, 3, 3), np.uint8)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (RGB / 255, RGB),
        (RGB.astype(np.float32), RGB),
        (RGB.astype(np.int64), RGB),
        (RGB.astype(np.uint16) * 257, RGB),
        (GREY, as_rgb(GREY)),
        (GREY[..., None], as_rgb(GREY)),
        (GREY > 99, as_rgb((GREY > 99) * 255)),
    ],
)
def test_arrays(array, expected):
    np.testing.assert_array_equal(load_pixels(array), expected)


@pytest.mark.parametrize(
    ("value", "phrase"),
    [
        (RGB.transpose(2, 0, 1), "shape"),
        (RGB[None], "shape"),
        (RGB[:0], "shape"),
        (RGB / 127.5 - 1, "values run from"),
        (RGB.astype(int) * 4, "values run from"),
        (np.full((2, 2, 3), np.nan), "values run from"),
        (None, "got NoneType"),
        (b"", "empty"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 4 4\n%%EndComments\n", "PostScript"),
        (b"<html>", "not a picture"),
        (io.StringIO("a"), "opened as text"),
        ("http://me:secret@127.0.0.1/a.jpg", r"me:\*\*\*@127.0.0.1/a.jpg: is an address"),
    ],
)
def test_what_is_not_a_picture_is_refused(value, phrase):
    with pytest.raises(InputError, match=phrase):
        load_pixels(value)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".gif", ".bmp"])
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_is_read_or_named(tmp_path, suffix):
    path, rng = tmp_path / f"a{suffix}", np.random.default_rng(0)
    Image.fromarray(RGB).save(path)
    whole = path.read_bytes()
    for length in (0, 10, len(whole) // 2):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=path.name):
            load_pixels(path)
    for _ in range(30):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(30, len(whole), 4)] = rng.integers(0, 256, 4)
        path.write_bytes(damaged.tobytes())
        try:
            assert load_pixels(path).shape[2] == 3
        except InputError as error:
            assert path.name in str(error)


@pytest.mark.parametrize("pillows_limit", [Image.MAX_IMAGE_PIXELS, None])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, monkeypatch, pillows_limit):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillows_limit)
    Image.new("L", (1, 1)).save(tmp_path / "a.png")
    content = bytearray((tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", 20_000, 20_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match="million pixels"):
        load_pixels(tmp_path / "a.png")


def test_folder_walk(tmp_path):
    for name in ("b.JPG", "a/2.png", "a/1.Jpeg", "a/._1.jpg", ".cache/x.jpg", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    found = [str(path.relative_to(tmp_path)) for path in files_under(tmp_path)]
    assert found == ["b.JPG", "a/1.Jpeg", "a/2.png"]
