"""The steps that single fits and searches share: validation, the backend, and storing the model."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import scipy.sparse as sp

from .._backend.protocol import Backend, ProblemOptions
from .._model.constant import SATURATED_LOGIT, build_constant_model
from .._model.fitted import FittedModel, check_feature_limit
from .._model.fitted_options import AUTO_LOSS, build_fitted_options, build_task_options
from .._model.results import Fit
from .._specs import OptionsSpec
from .._text import escape_unprintable, warn
from .._validation.defaults import resolve_initial_loss, resolve_options, resolve_relax
from .._validation.labels import as_label_matrix, is_label_matrix
from .._validation.loss import make_classification_loss
from .._validation.matrix import check_row_blocks, is_dask, reject_masked
from .._validation.options import as_bool, is_auto, make_solver_options
from .._validation.task import Data, Task
from .._validation.vectors import OneClassError, as_labels, reject_rounded_labels


class Trainer(FittedModel):
    """A model with parameters. Its methods read them as attributes, named as in the constructor."""

    _is_classifier: ClassVar[bool] = False
    _convergence_warning: ClassVar[type[Warning]] = UserWarning

    if TYPE_CHECKING:

        def __getattr__(self, parameter: str) -> Any: ...

        def __setattr__(self, parameter: str, value: Any) -> None: ...

    @classmethod
    def _list_parameters(cls) -> list[str]:
        return sorted(inspect.signature(cls).parameters)

    def _set_constructor_params(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` as attributes, unchanged, as scikit-learn requires."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def _train(self, data: Data) -> None:
        raise NotImplementedError

    @property
    def _tunes_thresholds(self) -> bool:
        return as_bool(getattr(self, "tune_threshold", False), "tune_threshold")

    def _validate_arrays(self, X: Any, *y: Any) -> tuple[Any, ...]:
        """Set the `INPUT_ATTRIBUTES`. The estimators also convert what is not a plain array."""
        self.n_features_in_ = X.shape[1]
        vars(self).pop("feature_names_in_", None)
        return X, *y

    def _check_problem_options(self, y: Any) -> dict[str, Any]:
        """Validate the parameters specific to a classifier or a regressor, for `make_task`."""
        raise NotImplementedError

    def _make_solver_options(self) -> OptionsSpec:
        names = ("screening", "first", "solver", "tol", "max_iter", "random_state", "verbose")
        options = make_solver_options(
            keep_dual=False, **{name: getattr(self, name) for name in names}
        )
        return options._replace(polish=True, relax=resolve_relax(self))

    def _validate_training_data(self, data: Data) -> tuple[Data, ProblemOptions]:
        """Return the validated data and the problem, and set the `INPUT_ATTRIBUTES`."""
        X, y, *_ = data
        is_multilabel = False
        if is_dask(X):
            check_row_blocks(X)
            self._validate_arrays(X)
            # The workers validate the labels.
            options = self._check_problem_options(np.zeros(0))
        else:
            reject_masked(X, "X")
            reject_masked(y, "y")
            if is_multilabel := self._is_classifier and is_label_matrix(y):
                (X,) = self._validate_arrays(X)
                y = as_label_matrix(y)
            else:
                X, y = self._validate_arrays(X, y)
                if self._is_classifier:
                    reject_rounded_labels(data.y, y)
            options = self._check_problem_options(y)
        check_feature_limit(X.shape[1])
        shared = ("gamma", "penalty_factor", "unpenalized", "fit_intercept", "bounds")
        options |= {name: getattr(self, name) for name in shared} | {
            "loss": resolve_initial_loss(self),
            "names": getattr(self, "feature_names_in_", None),
            "multilabel": is_multilabel,
        }
        class_weight = getattr(self, "class_weight", None)
        problem = ProblemOptions(options, class_weight, partial(resolve_options, self))
        return data._replace(X=X, y=y), problem

    @contextmanager
    def _fit_transaction(self, y: Any) -> Iterator[None]:
        """Restore the previous model if the fit fails. If one class has weight, become constant."""
        previous_state = dict(vars(self))
        try:
            try:
                yield
            except OneClassError as error:
                self._set_constant_model(y, error)
        except BaseException:
            self.__dict__ = previous_state
            raise

    def _set_constant_model(self, y: Any, error: OneClassError) -> None:
        """Store a constant model, so that an ensemble can fit a resample with one class."""
        classes = np.unique(as_labels(y, len(np.asarray(y))))
        if len(classes) < 2:
            raise error
        label = escape_unprintable(error.label)
        warn(
            f"The weights leave only one class, so the model is constant: it predicts {label}. "
            "Give another class a positive sample_weight."
        )
        loss = make_classification_loss(resolve_initial_loss(self), self.gamma, 0.0)
        options = build_fitted_options(
            loss, False, self.fit_intercept, self.standardize is True, self._make_solver_options()
        )
        model = build_constant_model(np.array([error.label]), None, classes, self.n_features_in_)
        self._set_model(model, 0, options)
        if loss.name == "logistic":
            self.intercept_ = SATURATED_LOGIT * self.intercept_
        self.support_ = np.zeros(0, np.intp)

    def _build_fitted_options(self, task: Task, y: Any) -> dict[str, Any]:
        """Return `_fitted_options` for a task. `y` is the argument of `fit`."""
        options = build_task_options(task, self._make_solver_options())
        options["total_weight"] = task.total_weight
        if is_auto(self.loss) and options["loss"] == "logistic":
            options[AUTO_LOSS] = True
        if task.is_multilabel:
            options["multilabel"] = "sparse" if sp.issparse(y) else "dense"
        return options

    def _set_fit(self, backend: Backend, y: Any, fit: Fit) -> None:
        """Store a model with its support vectors."""
        self._set_model(fit.model, fit.n_iter, self._build_fitted_options(backend.task, y))
        self._select_storage()
        self._set_support(backend.find_support(fit))
