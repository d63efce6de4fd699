"""Fuzz the model loader: any input loads as a working model or raises `ValueError`.

`make fuzz-models` runs this. An input is a file's JSON header and arrays. It is given valid lengths
and a valid checksum, so that it reaches the code behind those checks. The corpus directory is the
first argument, and is seeded from tests/formats.
"""

import copy
import hashlib
import io
import json
import random
import sys
from pathlib import Path
from typing import Any

import atheris
import numpy as np
import scipy.sparse as sp
import sklearn.model_selection  # noqa: F401 (imported first, so that it is not instrumented)

with atheris.instrument_imports(include=["sifs_rs"]):
    from sifs_rs._cli import inspect
    from sifs_rs._files import container, store

SEPARATOR = b"\n\n"
EDGE_VALUES = [None, True, 0, -1, 2, 2**31, 10**400, 0.5, "", "\ud800", [], [[]], {"dict": []}]


def build_file(data: bytes) -> bytes:
    header, _, arrays = data.partition(SEPARATOR)
    prefix = container.PREFIX.pack(container.MAGIC, container.VERSION, len(header), len(arrays))
    return prefix + header + arrays + hashlib.sha256(prefix + header + arrays).digest()


def check_input(data: bytes) -> None:
    try:
        stored = store.load(io.BytesIO(build_file(data)))
    except ValueError:
        return
    is_path = isinstance(stored, store.SVMPath)
    vars(stored).pop("feature_names_in_", None)
    feature_count = stored.n_features if is_path else stored.n_features_in_
    X = sp.csr_array(([1.0], ([0], [0])), shape=(2, feature_count))
    assert stored.predict(X).shape[0] == 2
    if hasattr(stored, "predict_proba"):
        assert len(stored.predict_proba(X)) == 2
    for output_format in ("json", "csv", "text"):
        inspect.format_report(stored, output_format)


def list_locations(node: Any) -> list[tuple[Any, Any]]:
    keys = range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else []
    return [location for key in keys for location in [(node, key), *list_locations(node[key])]]


def mutate_input(data: bytes, max_size: int, seed: int) -> bytes:
    """Most byte mutations only break the JSON, so half of the calls replace one JSON value."""
    rng = random.Random(seed)
    header, _, arrays = data.partition(SEPARATOR)
    try:
        locations = list_locations(document := json.loads(header))
    except ValueError, RecursionError:
        locations = []
    if not locations or rng.random() < 0.5:
        return atheris.Mutate(data, max_size)
    (node, key), (other, other_key) = rng.choice(locations), rng.choice(locations)
    node[key] = copy.deepcopy(rng.choice([other[other_key], rng.choice(EDGE_VALUES)]))
    return (json.dumps(document).encode() + SEPARATOR + arrays)[:max_size]


def write_seed_corpus(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for sample in Path(__file__).parent.parent.glob("tests/formats/*.sifs"):
        content = sample.read_bytes()
        body = content[container.PREFIX.size : -container.DIGEST_BYTES]
        header_bytes = container.PREFIX.unpack_from(content)[2]
        (directory / sample.stem).write_bytes(body[:header_bytes] + SEPARATOR + body[header_bytes:])


if __name__ == "__main__":
    np.seterr(all="ignore")
    write_seed_corpus(Path(sys.argv[1]))
    atheris.Setup(sys.argv, check_input, custom_mutator=mutate_input)
    atheris.Fuzz()
