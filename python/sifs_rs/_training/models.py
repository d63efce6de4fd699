"""The four trainers: their parameters, and the options specific to classifiers and regressors."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._losses import CLASSIFICATION, REGRESSION, resolve_loss_alias
from .._validation.options import check_choice
from .base import Trainer
from .search import SearchTrainer
from .single import SingleTrainer


class ClassifierTrainer(Trainer):
    _is_classifier = True

    def _check_problem_options(self, y: Any) -> dict[str, Any]:
        check_choice(resolve_loss_alias(self.loss), "loss", "auto", *CLASSIFICATION)
        check_choice(self.multi_class, "multi_class", "auto", "ovr", "joint")
        if sp.issparse(y) and self.class_weight is not None:
            raise ValueError(
                "class_weight needs one class for each row, but y is multilabel: use "
                "sample_weight, or wrap the model in OneVsRestClassifier"
            )
        names = "multi_class", "standardize", "share_features"
        return {name: getattr(self, name) for name in names}


class RegressorTrainer(Trainer):
    def _check_problem_options(self, y: Any) -> dict[str, Any]:
        check_choice(self.loss, "loss", "auto", *REGRESSION)
        return {"epsilon": self.epsilon, "standardize": self.standardize}


class SVCTrainer(ClassifierTrainer, SingleTrainer):
    def __init__(
        self,
        alpha: float | Literal["auto"] = "auto",
        beta: float | Literal["auto"] = "auto",
        *,
        class_weight: dict[Any, float] | str | None = None,
        multi_class: str = "auto",
        warm_start: bool = False,
        loss: str = "auto",
        gamma: float | Literal["auto"] = "auto",
        fit_intercept: bool = True,
        penalty_factor: ArrayLike | Mapping[Any, float] | None = None,
        standardize: bool | Literal["auto"] = "auto",
        screening: str = "auto",
        first: str = "samples",
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 10_000,
        n_jobs: int | None = None,
        progress: bool | Literal["auto"] = "auto",
        random_state: Any = 0,
        verbose: int = 0,
        unpenalized: Sequence[str | int] | None = None,
        share_features: bool | Literal["auto"] = "auto",
        relax: bool | Literal["auto"] = "auto",
        C: float | None = None,
        l1_ratio: float | None = None,
        bounds: tuple[Any, Any] | None = None,
    ) -> None:
        self._set_constructor_params(locals())

    def _make_search(self) -> SearchTrainer:
        return SVCCVTrainer()


class SVCCVTrainer(ClassifierTrainer, SearchTrainer):
    def __init__(
        self,
        *,
        cv: Any = "auto",
        scoring: str | Callable[..., float] | None = None,
        selection: str = "best",
        max_features: int | None = None,
        betas: ArrayLike | None = None,
        alphas: ArrayLike | None = None,
        beta_ratios: ArrayLike | None = None,
        alpha_ratios: ArrayLike | None = None,
        class_weight: dict[Any, float] | str | None = None,
        multi_class: str = "auto",
        loss: str = "auto",
        gamma: float | Literal["auto"] = "auto",
        fit_intercept: bool = True,
        penalty_factor: ArrayLike | Mapping[Any, float] | None = None,
        standardize: bool | Literal["auto"] = "auto",
        screening: str = "auto",
        first: str = "samples",
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 10_000,
        n_jobs: int | None = None,
        progress: bool | Literal["auto"] = "auto",
        random_state: Any = 0,
        verbose: int = 0,
        cv_tol: float | Literal["auto"] = "auto",
        calibrate: bool = False,
        unpenalized: Sequence[str | int] | None = None,
        share_features: bool | Literal["auto"] = "auto",
        relax: bool | Literal["auto"] = "auto",
        Cs: int | ArrayLike | None = None,
        l1_ratio: ArrayLike | None = None,
        bounds: tuple[Any, Any] | None = None,
        tune_threshold: bool = False,
    ) -> None:
        self._set_constructor_params(locals())


class SVRTrainer(RegressorTrainer, SingleTrainer):
    def __init__(
        self,
        alpha: float | Literal["auto"] = "auto",
        beta: float | Literal["auto"] = "auto",
        *,
        warm_start: bool = False,
        loss: str = "auto",
        gamma: float | Literal["auto"] = "auto",
        epsilon: float = 0.0,
        fit_intercept: bool = True,
        penalty_factor: ArrayLike | Mapping[Any, float] | None = None,
        standardize: bool | Literal["auto"] = "auto",
        screening: str = "auto",
        first: str = "samples",
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 10_000,
        n_jobs: int | None = None,
        progress: bool | Literal["auto"] = "auto",
        random_state: Any = 0,
        verbose: int = 0,
        unpenalized: Sequence[str | int] | None = None,
        relax: bool | Literal["auto"] = "auto",
        C: float | None = None,
        l1_ratio: float | None = None,
        bounds: tuple[Any, Any] | None = None,
    ) -> None:
        self._set_constructor_params(locals())

    def _make_search(self) -> SearchTrainer:
        return SVRCVTrainer()


class SVRCVTrainer(RegressorTrainer, SearchTrainer):
    def __init__(
        self,
        *,
        cv: Any = "auto",
        scoring: str | Callable[..., float] | None = None,
        selection: str = "best",
        max_features: int | None = None,
        betas: ArrayLike | None = None,
        alphas: ArrayLike | None = None,
        beta_ratios: ArrayLike | None = None,
        alpha_ratios: ArrayLike | None = None,
        loss: str = "auto",
        gamma: float | Literal["auto"] = "auto",
        epsilon: float = 0.0,
        fit_intercept: bool = True,
        penalty_factor: ArrayLike | Mapping[Any, float] | None = None,
        standardize: bool | Literal["auto"] = "auto",
        screening: str = "auto",
        first: str = "samples",
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 10_000,
        n_jobs: int | None = None,
        progress: bool | Literal["auto"] = "auto",
        random_state: Any = 0,
        verbose: int = 0,
        cv_tol: float | Literal["auto"] = "auto",
        unpenalized: Sequence[str | int] | None = None,
        relax: bool | Literal["auto"] = "auto",
        Cs: int | ArrayLike | None = None,
        l1_ratio: ArrayLike | None = None,
        bounds: tuple[Any, Any] | None = None,
    ) -> None:
        self._set_constructor_params(locals())
