"""Decoding a picture's file in the graph, to the pixels that `load_pixels` gives."""

import tensorflow.compat.v1 as tf

_EXIF_MARK = b"Exif\0\0"
_SEARCHED_BYTES = 2**17  # EXIF stands near the start, and is at most half as long
_APP1 = 0xE1
_ORIENTATION_TAG = 0x0112
_ENTRY_BYTES = 12


def _orientation(encoded: tf.Tensor) -> tf.Tensor:
    """A JPEG's EXIF orientation, from 1 to 8. Damaged EXIF counts as none."""
    start = tf.strings.substr(encoded, 0, _SEARCHED_BYTES)
    data = tf.io.decode_raw(start, tf.uint8)

    def bytes_at(positions: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.gather(data, tf.clip_by_value(positions, 0, tf.size(data) - 1)), tf.int32)

    before = tf.raw_ops.StringSplitV2(input=[start], sep=_EXIF_MARK, maxsplit=1).values[0]
    mark = tf.strings.length(before)
    tiff = mark + len(_EXIF_MARK)
    is_little_endian = tf.cast(tf.equal(bytes_at(tiff), ord("I")), tf.int32)

    def short_at(positions: tf.Tensor) -> tf.Tensor:
        high, low = positions + is_little_endian, positions + 1 - is_little_endian
        return 256 * bytes_at(high) + bytes_at(low)

    directory = tiff + short_at(tiff + 6 - 2 * is_little_endian)
    entries = directory + 2 + _ENTRY_BYTES * tf.range(short_at(directory))
    values = short_at(entries + 8)
    is_exif = (tiff < tf.size(data)) & tf.equal(bytes_at(mark - 3), _APP1)
    counts = is_exif & tf.equal(short_at(entries), _ORIENTATION_TAG) & (values <= 8)
    return tf.maximum(tf.reduce_max(values * tf.cast(counts, tf.int32)), 1)


def _upright_jpeg(encoded: tf.Tensor) -> tf.Tensor:
    # The default transform is a rougher one than Pillow's and OpenCV's.
    pixels = tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE")
    orientation = _orientation(encoded)
    # Orientations 5 to 8 are 1 to 4 after a transposition.
    pixels = tf.cond(orientation > 4, lambda: tf.transpose(pixels, [1, 0, 2]), lambda: pixels)
    flips = tf.gather(
        [[False, False], [False, True], [True, True], [True, False]], (orientation - 1) % 4
    )
    return tf.reverse(pixels, tf.where(flips)[:, 0])


def _on_white(encoded: tf.Tensor) -> tf.Tensor:
    pixels = tf.io.decode_image(encoded, expand_animations=False)
    channels = tf.shape(pixels)[2]

    def blended() -> tf.Tensor:
        values = tf.cast(pixels, tf.float32)
        colours, opacity = values[..., :-1], values[..., -1:] / 255
        return tf.cast(tf.round(colours * opacity + 255 * (1 - opacity)), tf.uint8)

    opaque = tf.cond(tf.equal(channels % 2, 0), blended, lambda: pixels)
    return tf.broadcast_to(opaque, [tf.shape(pixels)[0], tf.shape(pixels)[1], 3])


def decode_picture(encoded: tf.Tensor) -> tf.Tensor:
    """From a scalar string to upright uint8 RGB, with white behind whatever is transparent."""
    pixels = tf.cond(
        tf.io.is_jpeg(encoded), lambda: _upright_jpeg(encoded), lambda: _on_white(encoded)
    )
    return tf.ensure_shape(pixels, [None, None, 3])
