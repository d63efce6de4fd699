"""Any source of text as chunks of UTF-8, read once from start to end."""

import codecs
import gzip
import io
import json
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import nullcontext
from typing import Any

from .._core import Decompressed

CHUNK_BYTES = 1 << 19


def _open_zstd(file: Any) -> Any:
    try:
        from compression import zstd
    except ImportError:
        raise ValueError("zstd input requires the module compression.zstd") from None
    # By default zstd rejects the larger windows that its own `--long` writes.
    window = zstd.DecompressionParameter.window_log_max
    return zstd.open(file, options={window: window.bounds()[1]})


DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": Decompressed.bzip2,
    b"\xfd7zXZ\x00": Decompressed.xz,
    b"\x28\xb5\x2f\xfd": _open_zstd,
    # Parallel zstd writers start with a skippable frame.
    b"\x50\x2a\x4d\x18": _open_zstd,
}
HEAD_BYTES = 6


def get_source_name(source: Any) -> str:
    """Return the name of a path or a file object in a message."""
    name = source if isinstance(source, str | bytes | os.PathLike) else getattr(source, "name", 0)
    return os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) else "<stream>"


def read_text_chunks(source: Any) -> Generator[bytes]:
    """Yield the text of a path or a file object, detecting its compression and encoding."""
    is_path = isinstance(source, str | bytes | os.PathLike)
    if not is_path and not hasattr(source, "read"):
        raise TypeError(f"source must be a path or a file object, got {type(source).__name__}")
    with open(source, "rb") if is_path else nullcontext(source) as file:
        stream = _PeekableStream(file)
        if stream.head.startswith(b"PK\x03\x04"):
            raise ValueError("this is a zip archive or a spreadsheet, not LIBSVM text")
        for magic, decompress in DECOMPRESSORS.items():
            if stream.head.startswith(magic):
                yield from _read_decompressed(decompress(stream))
                return
        yield from _as_utf8(stream)


def _read_decompressed(file: Any) -> Iterator[bytes]:
    try:
        yield from _as_utf8(_PeekableStream(file))
    # Each codec has an exception type of its own. A failure of the system has an errno.
    except Exception as cause:
        if isinstance(cause, MemoryError) or getattr(cause, "errno", None) is not None:
            raise
        raise ValueError(f"the compressed data is truncated or corrupt: {cause}") from None


def _as_utf8(stream: _PeekableStream) -> Iterator[bytes]:
    chunks = iter(lambda: stream.read(CHUNK_BYTES), b"")
    encoding = json.detect_encoding(stream.head)
    if encoding.startswith("utf-8"):
        return chunks
    return (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))


class _PeekableStream(io.RawIOBase):
    """A file whose first bytes are known, though it may be a pipe that cannot seek."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.head = b""
        while len(self.head) < HEAD_BYTES and (
            chunk := self._read_file(HEAD_BYTES - len(self.head))
        ):
            self.head += chunk
        self._unread = self.head

    def _read_file(self, size: int) -> bytes:
        data = self._file.read(size)
        return data.encode(errors="replace") if isinstance(data, str) else bytes(data)

    def read(self, size: int = -1) -> bytes:
        if not self._unread:
            return self._read_file(size)
        size = len(self._unread) if size < 0 else size
        data, self._unread = self._unread[:size], self._unread[size:]
        return data
