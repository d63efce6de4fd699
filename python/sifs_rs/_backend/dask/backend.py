"""The backend of a Dask array."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from ... import _core
from ..._losses import CLASSIFICATION, NOT_SMOOTH, REGRESSION, resolve_loss_alias
from ..._model.grid import ResolvedGrid, resolve_grid
from ..._model.results import Fit, read_core_coefs
from ..._specs import GridSpec, Indices, OptionsSpec, SearchSpec
from ..._text import warn
from ..._validation.dask_input import reject_on_dask
from ..._validation.options import check_choice
from ..._validation.task import Data, Task
from ..progress import ProgressCallback
from ..protocol import FoldOptions, ProblemOptions
from .cluster import Cluster
from .dataset import DaskDataset
from .folds import DaskFolds
from .outliers import sample_if_outliers
from .support import compute_dask_support


class DaskBackend:
    """The core calls `compute_metric_statistics`, `resolve_on_sample` and `shards`."""

    def __init__(
        self,
        cluster: Cluster,
        data: Data,
        problem: ProblemOptions,
        options: OptionsSpec,
        n_threads: int,
    ) -> None:
        _check_supported(data, problem.task_options, options)
        self.data = data
        self.dataset = DaskDataset(cluster, data, problem)
        self.shards = self.dataset.shards
        self.task = self.dataset.task
        self.n_rows = self.shards.n_rows
        self.setup = self.dataset.build_setup_spec()
        self.session = _core.ClusterSession(self, self.setup, n_threads)

    def count_weighted_rows(self) -> int:
        return self.dataset.n_weighted_rows

    def fit_paths(
        self, grid: GridSpec, options: OptionsSpec, on_progress: ProgressCallback | None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        return self.session.fit_paths(self, grid, options, on_progress)

    def make_folds(self, options: FoldOptions) -> DaskFolds:
        return DaskFolds(self.dataset, options)

    def search(self, spec: SearchSpec, on_progress: ProgressCallback | None) -> dict[str, Any]:
        return self.session.search(self, spec, on_progress)

    def find_support(self, fit: Fit) -> Callable[[], Indices]:
        return partial(compute_dask_support, fit.model, self.task, self.shards.sizes, self.data)

    def compute_metric_statistics(
        self, by_fold: list[dict[str, Any]], metric_config: Any
    ) -> list[Any]:
        """Return the metric accumulators of each fold's models, by fold and shard."""
        models = [(read_core_coefs(result, self.task), result["intercepts"]) for result in by_fold]
        return self.shards.accumulate_metrics(models, metric_config)

    def resolve_on_sample(self, request: dict[str, Any]) -> tuple[Any, Any] | None:
        """If the data has outliers, return the betas and alphas of a grid on a sample of rows."""
        if self._outlier_sample is None:
            return None
        cluster = self.shards.cluster
        grid = GridSpec(**request)._replace(reports_maxima=False)
        (result,) = cluster.gather(
            cluster.map(_resolve_sample_grid, [self._outlier_sample], grid=grid)
        )
        return None if result is None else (result.betas.tolist(), result.alphas.tolist())

    @cached_property
    def _outlier_sample(self) -> Any:
        return sample_if_outliers(self.dataset, self.setup)


def _check_supported(data: Data, task_options: dict[str, Any], options: OptionsSpec) -> None:
    loss = check_choice(
        resolve_loss_alias(task_options["loss"]), "loss", *CLASSIFICATION, *REGRESSION
    )
    unpenalized = task_options["unpenalized"]
    is_multilabel = getattr(data.y, "shape", ())[1:] > (1,)
    reject_on_dask(
        unpenalized=unpenalized is not None and np.size(unpenalized),
        **{f"loss={loss!r}": loss in NOT_SMOOTH, "a multilabel y": is_multilabel},
        **{f"screening={options.screening!r}": options.screening != "auto"},
    )
    if options.solver != "auto":
        warn(f"solver={options.solver!r} has no effect on a Dask array: set solver='auto'.")


def _resolve_sample_grid(sample: Task | None, grid: GridSpec) -> ResolvedGrid | None:
    return None if sample is None else resolve_grid(sample, grid, 1)
