"""Which existing files a command may replace without `--force`."""

import os
import re
from contextlib import closing
from typing import Literal

from .._files.container import MAGIC
from .._files.streams import read_text_chunks
from .arguments import UsageError

type FileKind = Literal["a model", "an exported model", "data", "other content"]

LIBSVM_ENTRY = re.compile(rb"(?:^|\s)\+?\d+:\s*[-+.\d]")
# LIBLINEAR's first line, or the IR version and the producer's name that open an ONNX graph.
EXPORT_HEADER = re.compile(rb"solver_type |\x08.\x12", re.DOTALL)


def detect_file_kind(path: str) -> FileKind:
    with open(path, "rb") as stream:
        header = stream.read(16)
    if header.startswith(MAGIC):
        return "a model"
    if EXPORT_HEADER.match(header):
        return "an exported model"
    try:
        with closing(read_text_chunks(path)) as chunks:
            text = b"".join(next(chunks, b"") for _ in range(2))
    except ValueError:
        # An archive, or a damaged compressed file. No command writes those.
        return "data"
    return "data" if LIBSVM_ENTRY.search(text) else "other content"


def check_replaceable(path: str, output_kind: FileKind) -> None:
    """Raise unless `path` is missing or empty, or holds the same kind as the output."""
    if os.path.isfile(path) and os.path.getsize(path):
        existing_kind = detect_file_kind(path)
        if existing_kind != output_kind:
            raise UsageError(
                f"{path} already holds {existing_kind}, which this output would destroy: choose "
                "another name, or add --force"
            )
