"""`load_libsvm` with `multilabel=True`."""

import io

import numpy as np
import pytest
from sifs_rs import load_libsvm
from sifs_rs._files.libsvm import stream_libsvm
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from helpers.datasets import make_multilabel_text

CANONICAL_TEXT = b"0,2 0:1 3:2\n 1:1\n1\n2,0,1 2:.5\n"
LABELS = [(0.0, 2.0), (), (1.0,), (0.0, 1.0, 2.0)]
ROWS = [[1, 0, 0, 2], [0, 1, 0, 0], [0, 0, 0, 0], [0, 0, 0.5, 0]]


def read_multilabel(text, **options):
    X, labels = load_libsvm(io.BytesIO(text), multilabel=True, **options)
    return X.toarray().tolist(), labels


@pytest.mark.parametrize("chunk_bytes", [1, 1 << 20])
@pytest.mark.parametrize(
    "text",
    [
        CANONICAL_TEXT,
        b"4 4 3\n" + CANONICAL_TEXT,
        b"\xef\xbb\xbf# tags\r\n4\t4 3 \r\n" + CANONICAL_TEXT.replace(b"\n", b"\r\n") + b"\r\n",
        (b"4 4 3\n" + CANONICAL_TEXT).decode().encode("utf-16"),
        CANONICAL_TEXT.replace(b",", b", ").replace(b"\n ", b"\n\n").rstrip(),
        b"0.0,+2, qid:1 0:1 3:2 # one\n1:1\n1e0,\n2,0,1 2:.5\n",
    ],
)
def test_equivalent_files_give_same_data(text, chunk_bytes, monkeypatch):
    monkeypatch.setattr("sifs_rs._files.streams.CHUNK_BYTES", chunk_bytes)
    assert read_multilabel(text) == (ROWS, LABELS)


@pytest.mark.parametrize("chunk_bytes", [999, 1 << 22])
def test_long_label_lists_match_scikit_learn(chunk_bytes, monkeypatch):
    monkeypatch.setattr("sifs_rs._files.streams.CHUNK_BYTES", chunk_bytes)
    X, Y = make_multilabel_text()
    file = io.BytesIO()
    dump_svmlight_file(X, Y * (np.arange(11) < 10), file, multilabel=True)
    text = file.getvalue() + b",".join(b"%d" % k for k in range(5000)) + b" 1:1\n"
    actual = load_libsvm(io.BytesIO(text), multilabel=True, n_jobs=2)
    expected = load_svmlight_file(io.BytesIO(text), multilabel=True)
    assert (actual[0] != expected[0]).nnz == 0
    assert actual[1] == expected[1]


def test_size_line_sets_width_index_base_and_empty_rows():
    assert read_multilabel(b"3 4 2\n0 1:1\n \n1 2:1\n\n") == (
        [[0, 1, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0]],
        [(0,), (), (1,)],
    )
    assert read_multilabel(b"1 2 2\n0 2:1\n")[0] == [[0, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"5 4 3\n" + CANONICAL_TEXT, "declares 5 rows, but there are 4.*truncated"),
        (b"3 4 3\n" + CANONICAL_TEXT, "declares 3 rows"),
        (b"4 3 3\n" + CANONICAL_TEXT, "line 2: index 3 is beyond the size line's 3"),
        (b"1 2 1:1\n", "line 1: expected labels separated by commas"),
        (b"1 2\n", "line 1: .*size line of three"),
        (b"1 1:1\n4 4 3\n", "line 2: .*size line"),
        (b"1,,2 1:1\n", "line 1: .*single commas"),
        (b"1;2 1:1\n", "separated by commas"),
        (b"1,spam 1:1\n", "'spam': labels must be numbers"),
        (b"1,nan 1:1\n", "finite"),
        (b"1 1:0,5\n", "decimal comma"),
        (b"0 4 3\n", "no rows"),
    ],
)
def test_invalid_file_raises(text, message):
    with pytest.raises(ValueError, match=message):
        read_multilabel(text)


@pytest.mark.parametrize("text", [CANONICAL_TEXT, b"4 4 3\n1 1:1\n"])
def test_single_label_reader_suggests_multilabel(text):
    with pytest.raises(ValueError, match="multilabel=True or --multilabel"):
        load_libsvm(io.BytesIO(text))


@pytest.mark.parametrize("chunk_bytes", [1, 7, 1 << 20])
@pytest.mark.parametrize(
    "text",
    [b"5 4 2\n\n0 1:1\n \n1 2:1\n\n\n", b"2 4 2\n0 1:1\n\n1 2:1\n", b"2 4 2\n\n\n"],
)
def test_streaming_keeps_empty_rows(text, chunk_bytes, monkeypatch):
    monkeypatch.setattr("sifs_rs._files.streams.CHUNK_BYTES", chunk_bytes)
    batches = stream_libsvm(io.BytesIO(text), 0, 4, 1, multilabel=True)
    assert [row for X, _ in batches for row in X.toarray().tolist()] == read_multilabel(text)[0]
