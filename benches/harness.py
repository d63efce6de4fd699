"""Shared by all benchmarks: data loading, time and memory measurement, and result tables."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sifs_rs import _paper, load_libsvm
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

ROOT = Path(__file__).resolve().parent.parent
FIGURES_DIRECTORY = ROOT / "docs" / "figures"
MEAN_ROW_TITLE = "geometric mean"
# A data set with at most SMALL_DATASET_ROWS rows is split SMALL_DATASET_SPLITS times.
SMALL_DATASET_ROWS = 2000
SMALL_DATASET_SPLITS = 8

SPARSE = ["imdb", "news20-binary", "webkb", "rcv1-1000", "criteo-20k"]
TALL = ["a9a", "w8a", "covtype", "mushrooms"]
WIDE = ["leukemia", "dorothea", "arcene"]
BINARY = SPARSE + TALL + WIDE
SPARSE_CLASSES = ["news20-multiclass", "bibtex-multilabel"]
DENSE_CLASSES = ["banking77", "mnist-5k", "pbmc", "sarcomas", "khan"]
SOFTMAX: dict[str, Any] = {"loss": "logistic", "multi_class": "joint"}


class UnavailableError(Exception):
    """A table cannot be measured, because its data or its peer library is missing."""


class Ratio(NamedTuple):
    value: float
    is_lower_bound: bool = False

    def __str__(self) -> str:
        digits = 1 if self.value >= 0.95 else 2
        return f"{'> ' if self.is_lower_bound else ''}{self.value:.{digits}f}x"


@dataclass
class Table:
    titles: list[str]
    rows: list[list[Any]] = field(default_factory=list)

    def add_row(self, *cells: Any) -> None:
        self.rows.append(list(cells))
        print(*cells, sep=" | ", flush=True)

    def add_mean_row(self) -> Table:
        """Add the geometric mean of each column of ratios."""
        columns = list(zip(*self.rows, strict=True))[1:]
        self.add_row(
            MEAN_ROW_TITLE,
            *(geometric_mean(column) if isinstance(column[0], Ratio) else "" for column in columns),
        )
        return self


def geometric_mean(ratios: Iterable[Ratio]) -> Ratio:
    return Ratio(float(np.exp(np.mean([np.log(ratio.value) for ratio in ratios]))))


def format_seconds(seconds: float) -> str:
    return f"{seconds:.0f}" if seconds >= 100 else f"{seconds:#.3g}"


def find_data_file(name: str, data_directory: Path) -> Path:
    files = sorted([*data_directory.glob(f"{name}.svm*"), *data_directory.glob(f"{name}.npz")])
    if not files:
        raise UnavailableError(f"{data_directory} has neither {name}.svm nor {name}.npz")
    return files[0]


def load_dataset(name: str, data_directory: Path) -> tuple[Any, np.ndarray]:
    """Return X and y, which holds ±1, class indices or a multilabel indicator matrix.

    Dense arrays are float32, and the counts of sparse multiclass data are converted to TF-IDF.
    """
    if name in _paper.SHAPES:
        return _paper.make_paper_data(*_paper.SHAPES[name])
    file = find_data_file(name, data_directory)
    if file.suffix == ".npz":
        with np.load(file) as arrays:
            return arrays["X"].astype(np.float32), arrays["y"]
    is_multilabel = name.endswith("-multilabel")
    X, y = load_libsvm(file, multilabel=is_multilabel)
    if name in SPARSE_CLASSES:
        X = sp.csr_array(TfidfTransformer(sublinear_tf=True).fit_transform(X))
    if is_multilabel:
        return X, MultiLabelBinarizer().fit_transform(y)
    return X, np.where(y == y.max(), 1.0, -1.0) if len(np.unique(y)) == 2 else y


class Split(NamedTuple):
    X: Any
    X_test: Any
    y: np.ndarray
    y_test: np.ndarray


def iterate_splits(X: Any, y: np.ndarray) -> Iterator[Split]:
    """Hold out a stratified quarter of the rows: once, or repeatedly for a small data set."""
    for seed in range(SMALL_DATASET_SPLITS if len(y) <= SMALL_DATASET_ROWS else 1):
        yield Split(*train_test_split(X, y, random_state=seed, stratify=y if y.ndim == 1 else None))


def wrap_multilabel(peer: Any, y: np.ndarray) -> Any:
    return OneVsRestClassifier(peer) if y.ndim == 2 else peer


def time_best_of(
    call: Callable[[], Any], runs: int = 5, time_limit: float = 1.0
) -> tuple[float, Any]:
    """Return the minimum time of up to `runs` calls within `time_limit`, and the last result."""
    times: list[float] = []
    while len(times) < runs and sum(times) < time_limit:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def time_fit(model: Any, X: Any, y: np.ndarray, runs: int = 5) -> float:
    return time_best_of(partial(model.fit, X, y), runs)[0]


class Usage(NamedTuple):
    result: Any
    seconds: float
    peak_bytes: int
    """The peak resident memory of the process."""
    extra_bytes: int
    """The peak minus the resident memory before the call."""


def measure_usage(call: Callable[[], Any]) -> Usage:
    """Time one call, and measure its resident memory. Linux only."""
    # Writing 5 resets VmHWM.
    Path("/proc/self/clear_refs").write_text("5")
    before = _read_status_bytes("VmRSS")
    seconds, result = time_best_of(call, runs=1)
    peak = _read_status_bytes("VmHWM")
    return Usage(result, seconds, peak, peak - before)


def _read_status_bytes(name: str) -> int:
    return 1024 * int(re.findall(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[0])
