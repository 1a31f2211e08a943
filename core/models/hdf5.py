"""The arrays of an HDF5 file, and nothing that it points to outside itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..darknet.text import refuse_stand_in
from ..support.errors import InputError, require_extra

# Keras's yolov3 has about 1,400, with Adam's state.
MAX_ENTRIES = 20_000


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    """Yield h5py's file, and turn its complaints into ours."""
    with path.open("rb") as stream:
        start = stream.read(512)
    refuse_stand_in(start, path)
    if start.startswith(b"PK\x03\x04"):
        raise InputError(
            "is a zip archive, as .keras files are; expected an .h5 file, which Keras writes "
            'with model.save("model.h5")',
            path,
        )
    require_extra("keras", f"{path}: reading a Keras file", "h5py")
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, RuntimeError, KeyError, ValueError, TypeError):
        raise InputError(
            "is cut short, damaged or no HDF5 file; download or copy it again", path
        ) from None


def list_arrays(file: Any, path: Path) -> dict[str, Any]:
    """Every array by its path in the file, still unread."""
    import h5py

    raw_names: list[bytes] = []

    def visit(name: bytes, link: Any) -> bool | None:
        raw_names.append(name)  # h5py cannot pass on an error from in here
        return link.type != h5py.h5l.TYPE_HARD or len(raw_names) > MAX_ENTRIES or None

    stopped = file.id.links.visit(visit, info=True)  # which follows no link out of the file
    names = [name.decode() for name in raw_names]
    if len(names) > MAX_ENTRIES:
        raise InputError(f"has over {MAX_ENTRIES:,} entries, far more than any model", path)
    if stopped:
        raise InputError(f"{names[-1]!r} is a link, which Keras never writes", path)
    arrays = {name: entry for name in names if isinstance(entry := file[name], h5py.Dataset)}
    for name, array in arrays.items():
        if array.external or array.is_virtual:
            raise InputError(f"{name!r} is kept in another file, which Keras never does", path)
    return arrays


def read_floats(array: Any, path: Path) -> Any:
    if array.dtype.kind != "f" or not array.id.get_storage_size():
        raise InputError(f"{array.name!r} holds no floats; save or copy the file again", path)
    return array[()]


def read_text_attribute(file: Any, name: str) -> Any:
    import h5py

    # The HDF5 library crashes on reading an attribute whose type is damaged.
    if not h5py.check_string_dtype(file.attrs.get_id(name).dtype):
        raise TypeError(f"{name} is no text")
    return file.attrs[name]
