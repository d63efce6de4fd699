"""The scikit-learn interface of a search."""

from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.callback import with_callbacks
from sklearn.utils.metadata_routing import MethodMapping
from sklearn.utils.validation import check_is_fitted

from .._backend.dask.folds import DaskFolds
from .._backend.local_folds import LocalFolds
from .._backend.protocol import Folds
from .._docstrings import expand_docstring
from .._model.fitted import INPUT_ATTRIBUTES, MODEL_ATTRIBUTES
from .._model.fitted_options import AUTO_LOSS
from .._training.search import SearchTrainer
from .._validation.matrix import to_numpy
from .._validation.task import Data, Task
from .base import SparseModel
from .routing import route_metadata, run_callbacks
from .scorers.dask import DaskFoldScorer
from .scorers.local import LocalFoldScorer
from .scorers.thresholds import check_threshold_scorer
from .splitters import SPLITTERS, is_sequential_splitter


class Search(SparseModel, SearchTrainer):
    # Metadata routing passes `groups` by default, as it does to group splitters.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _splitters = SPLITTERS

    @property
    def best_params_(self) -> dict[str, Any]:
        """The arguments of a single fit at the chosen point."""
        check_is_fitted(self, "cv_results_")
        return dict(self.cv_results_["params"][self.best_index_])

    @property
    def best_estimator_(self) -> SparseModel:
        """The chosen model as a fitted single fit, with all the options of the search."""
        model = self._make_matching_fit(self.best_params_)
        for name in vars(self).keys() & MODEL_ATTRIBUTES:
            setattr(model, name, getattr(self, name))
        # Its own `loss` is the resolved one.
        model._fitted_options = {k: v for k, v in self._fitted_options.items() if k != AUTO_LOSS}
        return model

    def _make_single_fit(self) -> SparseModel:
        """Return an unfitted single fit with default options."""
        raise NotImplementedError

    def _make_matching_fit(self, params: dict[str, Any]) -> SparseModel:
        model = self._make_single_fit()
        # `params` gives alpha and beta themselves, which cannot be combined with `l1_ratio`.
        shared = {*model.get_params(), *INPUT_ATTRIBUTES} - {"l1_ratio"}
        for name in vars(self).keys() & shared:
            setattr(model, name, getattr(self, name))
        model.set_params(**params)
        return model

    @with_callbacks  # type: ignore[untyped-decorator]
    @expand_docstring
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Score the grid on every fold, and fit the chosen model on all the rows.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        groups : array-like of shape (n_samples,), default=None
            Rows of one group, such as the samples of a patient, stay in one fold. A splitter
            given as `cv` receives them.
        $fit_offset
        $metadata

        Returns
        -------
        self
            The fitted estimator.
        """
        data = Data(*map(to_numpy, (X, y, sample_weight, offset)))
        routed = route_metadata(self, data, params, groups)
        with run_callbacks(self, data, routed):
            self._train(data, to_numpy(groups), routed.splitter, routed.scorer)
        return self

    def get_metadata_routing(self) -> Any:
        """Return the router, which passes the metadata of `fit` to the scorer and the splitter.

        Returns
        -------
        MetadataRouter
            As in scikit-learn.
        """
        router = super().get_metadata_routing()
        router.add(
            splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
        )
        return router.add(
            scorer=self.scoring, method_mapping=MethodMapping().add(caller="fit", callee="score")
        )

    @property
    def _has_sequential_folds(self) -> bool:
        return super()._has_sequential_folds or is_sequential_splitter(self.cv)

    def _make_python_scorer(self, folds: Folds, metadata: dict[str, Any] | None) -> Any:
        if isinstance(folds, LocalFolds):
            return LocalFoldScorer(self, folds, metadata)
        assert isinstance(folds, DaskFolds)
        return DaskFoldScorer(self, folds, metadata)

    def _check_tunable(self, task: Task) -> None:
        super()._check_tunable(task)
        if self.scoring is not None:
            check_threshold_scorer(self, task)
