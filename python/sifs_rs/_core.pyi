from collections.abc import Callable
from typing import Any, Literal, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

from ._specs import (
    Floats,
    GridSpec,
    MatrixSpec,
    OptionsSpec,
    ProblemsSpec,
    RowsSpec,
    SearchSpec,
    SelectionSpec,
    SetupSpec,
    ShardSpec,
)

__all__ = [
    "IS_DEBUG_BUILD",
    "ClusterSession",
    "Decompressed",
    "LibsvmReader",
    "Predictor",
    "__version__",
    "check_matrix",
    "compute_label_metric",
    "compute_probabilities",
    "compute_quantile",
    "compute_row_metric",
    "compute_shard_duals",
    "compute_shard_metrics",
    "compute_shard_moments",
    "compute_target_limit",
    "count_selections",
    "count_usable_cores",
    "evaluate_shard",
    "fit_paths",
    "get_container_memory",
    "has_native_scorer",
    "list_losses",
    "may_have_outlier_columns",
    "may_have_outlier_rows",
    "screen",
    "search",
    "subtract_rounding_margin",
    "sum_column_powers",
]

__version__: str
IS_DEBUG_BUILD: bool

@final
class ClusterSession:
    def __new__(cls, task: Any, setup: SetupSpec, n_threads: int) -> ClusterSession: ...
    def fit_paths(
        self,
        task: Any,
        grid: GridSpec,
        options: OptionsSpec,
        on_progress: Callable[[int], None] | None,
    ) -> tuple[dict[str, Any], dict[str, Any]]: ...
    def search(
        self, task: Any, spec: SearchSpec, on_progress: Callable[[int], None] | None
    ) -> dict[str, Any]: ...

@final
class Decompressed:
    @staticmethod
    def bzip2(file: Any) -> Decompressed: ...
    @staticmethod
    def xz(file: Any) -> Decompressed: ...
    def read(self, size: int) -> bytes: ...

@final
class LibsvmReader:
    def __new__(
        cls,
        single_precision: bool,
        labels: Literal["one", "optional", "multilabel"],
        n_threads: int,
    ) -> LibsvmReader: ...
    def feed(self, chunk: bytes) -> None: ...
    def take(self) -> dict[str, Any]: ...

@final
class Predictor:
    def __new__(cls, models: MatrixSpec) -> Predictor: ...
    def predict(self, matrix: MatrixSpec, rows: NDArray[np.uint32] | None = None) -> Floats: ...

def check_matrix(matrix: MatrixSpec) -> None: ...
def fit_paths(
    problems: ProblemsSpec,
    grid: GridSpec,
    options: OptionsSpec | None,
    n_threads: int,
    on_progress: Callable[[int], None] | None,
) -> tuple[dict[str, Any], dict[str, Any]]: ...
def get_container_memory() -> int | None: ...
def count_selections(
    problems: ProblemsSpec, options: OptionsSpec, spec: SelectionSpec, n_threads: int
) -> tuple[list[int], tuple[int, int, float, int]]: ...
def has_native_scorer(name: str | None, predicted: str) -> bool: ...

@type_check_only
class LossInfo(TypedDict):
    name: str
    aliases: list[str]
    is_classification: bool
    is_smooth: bool
    fixed_gamma: float | None

def list_losses() -> list[LossInfo]: ...
def screen(
    problems: ProblemsSpec,
    alpha: float,
    beta: float,
    reference: tuple[float, Floats, Floats] | None,
    first: str,
    n_threads: int,
) -> dict[str, Any]: ...
def search(
    problems: ProblemsSpec,
    rows: RowsSpec,
    spec: SearchSpec,
    n_threads: int,
    on_progress: Callable[[int], None] | None,
) -> dict[str, Any]: ...
def compute_shard_duals(shard: ShardSpec, query: list[Floats]) -> list[Floats]: ...
def evaluate_shard(shard: ShardSpec, queries: list[Floats]) -> list[Floats]: ...
def compute_shard_moments(shard: ShardSpec, subset: int, means: Floats) -> list[Floats]: ...
def compute_shard_metrics(
    shard: ShardSpec,
    test_mask: NDArray[np.bool_],
    coefs: MatrixSpec,
    intercepts: Floats,
    metric_config: tuple[bool, str | None, bool],
) -> list[Floats]: ...
def sum_column_powers(matrix: MatrixSpec, weights: Floats) -> Floats: ...
def count_usable_cores() -> int: ...
def compute_probabilities(
    scores: Floats, maps: list[list[float]], is_softmax: bool, is_multilabel: bool, is_log: bool
) -> Floats: ...
def compute_row_metric(name: str, targets: Floats, scores: Floats, weights: Floats) -> float: ...
def compute_label_metric(name: str, counts: list[list[int]]) -> float: ...
def compute_quantile(values: Floats, weights: Floats, fraction: float) -> float: ...
def subtract_rounding_margin(fraction: float) -> float: ...
def compute_target_limit(get_quantile: Callable[[float], float]) -> float: ...
def may_have_outlier_rows(
    max_distance: float, sum_weights: Callable[[float], list[float]]
) -> bool: ...
def may_have_outlier_columns(
    std_devs: Floats, entry_counts: Floats, most_correlated: float
) -> bool: ...
