"""Plain values and arrays in one checksummed file. docs/formats.md gives the layout."""

import hashlib
import json
import math
import struct
from typing import Any, BinaryIO

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

MAGIC = b"\x89SIFSRS\n"
VERSION = 1
# The magic, the version, and the bytes of the JSON and of the arrays.
PREFIX = struct.Struct("<8sIQQ")
DIGEST_BYTES = 32
NUMERIC_KINDS = "biuf"
# Only these names are accepted, since NumPy would parse an arbitrary one as a dtype expression.
DTYPES = {dtype.str: dtype for dtype in (np.dtype(f"<{code}") for code in "?bhiqBHIQefd")}
# NumPy pads every string to the longest, so a small file could otherwise allocate a huge array.
MAX_PADDED_CHARACTERS = 2**26


class NotSerializableError(TypeError):
    """A value that only pickle could store."""


def write(stream: BinaryIO, document: dict[str, Any]) -> None:
    arrays: list[bytes] = []
    header = json.dumps(_encode(document, arrays), allow_nan=False).encode()
    prefix = PREFIX.pack(MAGIC, VERSION, len(header), sum(map(len, arrays)))
    digest = hashlib.sha256()
    for part in (prefix, header, *arrays):
        digest.update(part)
        stream.write(part)
    stream.write(digest.digest())


def read(stream: BinaryIO) -> Any:
    """Return the document. Memory is bounded by the file's size, regardless of its header."""
    prefix = stream.read(PREFIX.size)
    if not isinstance(prefix, bytes) or not prefix or not MAGIC.startswith(prefix[: len(MAGIC)]):
        raise ValueError("this is not a sifs-rs model or path")
    if len(prefix) < PREFIX.size:
        raise ValueError("the file is truncated")
    _, version, header_bytes, array_bytes = PREFIX.unpack(prefix)
    if version > VERSION:
        raise ValueError(
            f"the file has format version {version}, and this sifs-rs reads up to {VERSION}: "
            "it is from a newer release, so upgrade"
        )
    body = memoryview(stream.read())
    end = header_bytes + array_bytes
    if len(body) < end + DIGEST_BYTES:
        raise ValueError("the file is truncated")
    digest = hashlib.sha256(prefix)
    digest.update(body[:end])
    if body[end:] != digest.digest():
        raise ValueError("the file is corrupt: its checksum does not match")
    try:
        return _Decoder(body[header_bytes:end]).decode(json.loads(bytes(body[:header_bytes])))
    except ValueError as error:
        raise ValueError(f"the file is corrupt: {error}") from None


def is_serializable(value: Any) -> bool:
    try:
        _encode(value, [])
    except NotSerializableError:
        return False
    return True


def _encode(value: Any, arrays: list[bytes]) -> Any:
    """Return JSON in which every object has one key, naming its type."""
    if isinstance(value, np.generic) and value.dtype.kind in NUMERIC_KINDS + "U":
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": [_encode([key, item], arrays) for key, item in value.items()]}
    if sp.issparse(value):
        return {"csr": _encode([*value.shape, value.indptr, value.indices, value.data], arrays)}
    if hasattr(value, "__array__"):
        return _encode_array(np.asarray(value), arrays)
    raise NotSerializableError(f"a {type(value).__name__} cannot be saved")


def _encode_array(array: NDArray[Any], arrays: list[bytes]) -> Any:
    if array.dtype.kind in "UO" and array.ndim == 1:
        return {
            "strings" if array.dtype.kind == "U" else "objects": _encode(array.tolist(), arrays)
        }
    if array.dtype == np.longdouble and np.array_equal(array, array.astype(np.float64)):
        array = array.astype(np.float64)
    if array.dtype.kind not in NUMERIC_KINDS or array.itemsize > 8:
        raise NotSerializableError(f"an array of {array.dtype} cannot be saved")
    dtype = array.dtype.newbyteorder("<")
    arrays.append(array.astype(dtype, copy=False).tobytes())
    return {"array": [dtype.str, list(array.shape)]}


class _Decoder:
    """Arrays are taken from `data` one after another, so together they cannot exceed its size."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.remaining_characters = MAX_PADDED_CHARACTERS

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        builders = {
            "float": float,
            "tuple": tuple,
            "dict": dict,
            "strings": self._decode_strings,
            "objects": lambda items: np.fromiter(items, object),
            "array": self._decode_array,
            "csr": _decode_csr,
        }
        return builders[kind](self.decode(content))  # type: ignore[operator]

    def _decode_array(self, content: list[Any]) -> NDArray[Any]:
        dtype = DTYPES[content[0]]
        shape = content[1]
        is_valid = all(type(n) is int and n >= 0 for n in shape)
        size = dtype.itemsize * math.prod(shape) if is_valid else math.inf
        if size > len(self.data):
            raise ValueError("an array extends past the end of the data")
        buffer, self.data = self.data[: int(size)], self.data[int(size) :]
        return np.frombuffer(buffer, dtype).astype(dtype.newbyteorder("=")).reshape(shape)

    def _decode_strings(self, items: list[str]) -> NDArray[Any]:
        padded = len(items) * max(map(len, items), default=0)
        if padded > self.remaining_characters:
            return np.array(items, object)
        self.remaining_characters -= padded
        return np.array(items, str)


def _decode_csr(content: list[Any]) -> sp.csr_array:
    n_rows, n_columns, offsets, indices, values = content
    # SciPy does not check all of this, and would later read outside its arrays.
    is_valid = (
        offsets.dtype.kind == indices.dtype.kind == "i"
        and (offsets[0], offsets[-1]) == (0, len(indices))
        and (offsets[1:] >= offsets[:-1]).all()
        and 0 <= indices.min(initial=0) <= indices.max(initial=0) < n_columns
    )
    if not is_valid:
        raise ValueError("the indices of a sparse matrix are out of range")
    return sp.csr_array((values, indices, offsets), shape=(n_rows, n_columns))
