"""`load_libsvm` on every encoding and syntax variant, and its error messages."""

import bz2
import gzip
import io
import lzma
import os
import re
import threading
from compression import zstd

import numpy as np
import pytest
import scipy.sparse as sp
from sifs_rs import load_libsvm
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

CANONICAL_TEXT = "1 1:0.5 3:2\n-1 2:-1e-3\n1\n"
MATRIX, LABELS = [[0.5, 0, 2], [0, -1e-3, 0], [0, 0, 0]], [1, -1, 1]
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress]
EQUIVALENT_FILES = {
    "canonical": CANONICAL_TEXT.encode(),
    "crlf": CANONICAL_TEXT.replace("\n", "\r\n").encode(),
    "cr": CANONICAL_TEXT.replace("\n", "\r").encode(),
    "mixed ends, none last": b"1 1:0.5 3:2\r\n-1 2:-1e-3\r1",
    **{name: CANONICAL_TEXT.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32")},
    "utf-16-be": ("\ufeff" + CANONICAL_TEXT).encode("utf-16-be"),
    "joined files": "".join("\ufeff" + line for line in CANONICAL_TEXT.splitlines(True)).encode(),
    "spacing": b"\n  1\t1:0.5   3:2 \n\n \t\n-1 2:-1e-3\t\n1 \n\n",
    "comments": b"# \xff\x00 1:2\n1 1:0.5 3:2 # 4:4\n-1 2:-1e-3#x\n1#" + b"long" * 10**6,
    "spellings": b"+1 01:.5 3:2.\n-1e0 2:-0.001\n1.0\n",
    "whitespace that other parsers accept": b"1\x0c+1: .50\x0b3:\t 2\n-1 +2:-1e-3\x0c\n\x0c\n1\n",
    "padded xz": lzma.compress(CANONICAL_TEXT[:12].encode())
    + bytes(4)
    + lzma.compress(CANONICAL_TEXT[12:].encode()),
    **{
        f"{compress.__module__} padded": compress(CANONICAL_TEXT.encode()) + bytes(512)
        for compress in COMPRESSORS[:3]
    },
    **{
        f"bzip2, then {tail}": bz2.compress(CANONICAL_TEXT.encode()) + tail
        for tail in (b"\0", b"\r\n")
    },
    "padded bzip2": b"\n".join(
        bz2.compress(line.encode()) for line in CANONICAL_TEXT.splitlines(True)
    ),
    "qid": b"1 qid:3 1:0.5 3:2\n-1 qid:3 2:-1e-3\n1 qid:4\n",
    "unsorted, zeros": b"1 3:2 2:0 1:0.5\n-1 2:-1e-3 1:0\n1\n",
    "zero-based": b"1 0:0.5 2:2\n-1 1:-1e-3\n1\n",
    **{compress.__module__: compress(CANONICAL_TEXT.encode("utf-16")) for compress in COMPRESSORS},
    **{
        f"{compress.__module__} twice": compress(CANONICAL_TEXT[:9].encode())
        + compress(CANONICAL_TEXT[9:].encode())
        for compress in COMPRESSORS
    },
}


def assert_canonical(X, y):
    assert isinstance(X, sp.csr_array)
    assert X.has_canonical_format
    assert (X.toarray().tolist(), y.tolist()) == (MATRIX, LABELS)


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_equivalent_files_give_same_data(variant, tmp_path, monkeypatch):
    (tmp_path / "data.txt").write_bytes(EQUIVALENT_FILES[variant])
    assert_canonical(*load_libsvm(tmp_path / "data.txt"))
    if len(EQUIVALENT_FILES[variant]) < 1000:
        monkeypatch.setattr("sifs_rs._files.streams.CHUNK_BYTES", 1)
        assert_canonical(*load_libsvm(io.BytesIO(EQUIVALENT_FILES[variant])))


def test_pipes_and_text_streams():
    assert_canonical(*load_libsvm(io.StringIO(CANONICAL_TEXT)))
    read_fd, write_fd = os.pipe()

    def write_bytewise():
        with open(write_fd, "wb", buffering=0) as pipe:
            for byte in gzip.compress(CANONICAL_TEXT.encode()):
                pipe.write(bytes([byte]))

    threading.Thread(target=write_bytewise).start()
    with open(read_fd, "rb", buffering=0) as pipe:
        assert_canonical(*load_libsvm(pipe))


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_are_bit_identical_to_scikit_learn(dtype, n_jobs):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 200)) * 10.0 ** rng.integers(-30, 30, 200)
    file = io.BytesIO()
    dump_svmlight_file(X * (rng.random(X.shape) < 0.2), rng.standard_normal(3000), file)
    actual = load_libsvm(io.BytesIO(file.getvalue()), dtype=dtype, n_jobs=n_jobs)
    expected = load_svmlight_file(io.BytesIO(file.getvalue()), dtype=dtype)
    assert actual[0].dtype == dtype
    np.testing.assert_array_equal(actual[0].toarray(), expected[0].toarray())
    np.testing.assert_array_equal(actual[1], expected[1])


def test_index_base_width_and_extreme_values():
    def read_summary(text, **options):
        X, _, base = load_libsvm(io.BytesIO(text), return_base=True, **options)
        return X.shape[1], X.indices.tolist(), base

    assert read_summary(b"1 2:1\n1 0:0") == (3, [2, 0], 0)
    assert read_summary(b"1 2:1") == (2, [1], 1)
    assert read_summary(b"1 2:1", zero_based=True, n_features=9) == (9, [2], 0)
    assert read_summary(b"1 2147483646:1") == (2147483646, [2147483645], 1)
    assert load_libsvm(io.BytesIO(b"1 1:1e-320"))[0].data[0] == 1e-320


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 4294967297:1", "'4294967297:1'"),
        ("1 2147483647:1", "at most 2147483646"),
        ("1 " + "9" * 50 + ":1", "at most 2147483646"),
        ("1 -1:1", "not negative"),
        ("1 1.5:1", "must be an integer"),
        ("1 :1", "must be an integer"),
        ("1 2:1 1:1 2:3", "index 2 is repeated"),
        *[(f"1 1:{value}", "finite") for value in ("nan", "inf", "-Infinity", "1e999")],
        ("nan 1:1", "finite"),
        *[(f"1 1:{value}", "not a decimal number") for value in ("0x10", "1_0", "1e", "--1", ".")],
        ("1 3 5", "dense table"),
        ("1000 20 3", "size line"),
        ("1 1:2:1", "more than one colon"),
        ("1 3:", "truncated"),
        ("1 3: 4:1", "value is missing"),
        ("1 3: # 4", "value is missing"),
        ("1 +3:x", "not a decimal number"),
        ("9007199254740993 1:1", "could merge two classes"),
        ("-9007199254740993.0 1:1", "could merge two classes"),
        ("1 1:0,5", "decimal comma"),
        ("1 1:0.5, 2:1", "separated by spaces"),
        ("1,2 3:1", "multilabel"),
        ("1:0.5 3:1", "no label"),
        ("1,0.5,2.5", "CSV"),
        ("label;height;weight", "CSV"),
        ("My data set", "title"),
        ("spam 1:1", "labels must be numbers"),
        ("1 1:1 qid:2", "qid"),
        ("1\u00a01:1", "typographic"),
        ("1\x00 \x001\x00", "binary"),
        ("1 1:0." + "1" * 5000, r"\.\.\.': a token may be at most 4096 bytes"),
    ],
)
def test_syntax_error_reports_line_and_cause(line, cause, tmp_path):
    (tmp_path / "bad.svm").write_bytes(f"# comment\r\n\r1 1:1\n{line}".encode())
    with pytest.raises(ValueError, match=rf"bad\.svm: line 4: .*{cause}") as caught:
        load_libsvm(tmp_path / "bad.svm")
    assert len(str(caught.value)) < len(str(tmp_path)) + 250


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (b"", {}, "no rows"),
        (b"# nothing\n\n", {}, "no rows"),
        (b"PK\x03\x04rest", {}, "zip"),
        (b"1 1:1\n1 0:1", {"zero_based": False}, "line 2: found index 0"),
        (b"1 1:1\n1 5:1", {"n_features": 4}, "line 2: index 5 is beyond n_features=4"),
        (b"1 1:1e39", {"dtype": np.float32}, "range"),
        (b"1 1:1", {"dtype": int}, "dtype"),
        (b"1 1:1", {"zero_based": "yes"}, "zero_based"),
        *[
            (compress(CANONICAL_TEXT.encode() * 50)[:-5], {}, "truncated or corrupt")
            for compress in COMPRESSORS
        ],
    ],
    # gzip stores a timestamp, so default ids would differ between test processes.
    ids=lambda value: "data" if isinstance(value, bytes) else None,
)
def test_invalid_file_or_option_raises(data, options, message):
    with pytest.raises(ValueError, match=message):
        load_libsvm(io.BytesIO(data), **options)


def compress_zstd_with_checksum(data):
    return zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1})


@pytest.mark.parametrize("compress", [*COMPRESSORS[:3], compress_zstd_with_checksum])
def test_corrupt_concatenated_streams_never_drop_rows(compress):
    stream = compress(b"".join(b"1 %d:1\n" % k for k in range(1, 101)))
    rejected_count = 0
    for k in range(len(stream)):
        flipped = stream[:k] + bytes([stream[k] ^ 0x55]) + stream[k + 1 :]
        for suffix in (flipped + stream, flipped, stream[: max(k, 1)]):
            try:
                X, _ = load_libsvm(io.BytesIO(stream + suffix), n_jobs=1)
            except ValueError:
                rejected_count += 1
            else:
                # Only an unchecked byte, such as gzip's timestamp, may be corrupted unnoticed.
                assert X.indices.tolist() == [*range(100)] * (1 + len(suffix) // len(stream))
                assert len(suffix) >= len(stream)
    assert rejected_count > 2.5 * len(stream)


def test_zstd_with_a_long_window():
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    compressed = compressor.compress(CANONICAL_TEXT.encode()) + compressor.flush()
    with pytest.raises(zstd.ZstdError):
        zstd.decompress(compressed)
    assert_canonical(*load_libsvm(io.BytesIO(compressed)))


def test_exactly_representable_large_labels_are_read():
    text = b"9007199254740992 1:1\n9007199254740994 1:1\n1.2345678901234567891e30 1:1"
    assert load_libsvm(io.BytesIO(text))[1].tolist() == [2**53, 2**53 + 2, 1.2345678901234567891e30]


def test_unbounded_token_raises_early():
    class EndlessStream:
        bytes_read = 0

        def read(self, size):
            self.bytes_read += size
            assert self.bytes_read < 10**7
            return b"7" * size

    with pytest.raises(ValueError, match=r"line 1: .*at most 4096 bytes"):
        load_libsvm(EndlessStream())


def test_mutated_text_raises_or_matches_scikit_learn():
    rng, accepted_count = np.random.default_rng(0), 0
    for _ in range(1500):
        text = bytearray(b"1 1:0.5 3:2e1 17:-4\n-1 2:1 # c\n2 5:.25\n")
        text[rng.integers(len(text))] = rng.choice(list(b"0159:.-+e \n#,x\xff"))
        try:
            X, y = load_libsvm(io.BytesIO(text), zero_based=True, n_jobs=1)
        except ValueError:
            continue
        lines = re.sub(b": +", b":", text).splitlines()
        rows = [line.split(b"#")[0].split() for line in lines]
        in_order = [[*r[:1], *sorted(r[1:], key=lambda e: int(e.split(b":")[0]))] for r in rows]
        expected = load_svmlight_file(
            io.BytesIO(b"\n".join(map(b" ".join, in_order))), zero_based=True
        )
        assert (X.toarray().tolist(), y.tolist()) == (
            expected[0].toarray().tolist(),
            expected[1].tolist(),
        )
        accepted_count += 1
    assert 300 < accepted_count < 1200
