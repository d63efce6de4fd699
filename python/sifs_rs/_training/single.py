"""Fitting one pair of penalties."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._backend.factory import open_backend
from .._backend.fit import fit_point
from .._model.fitted import INPUT_ATTRIBUTES, MODEL_ATTRIBUTES
from .._model.link import get_calibration
from .._specs import Floats, GridSpec, OptionsSpec, Unit
from .._validation.dask_input import reject_on_dask
from .._validation.defaults import is_penalty_given, resolve_relax
from .._validation.matrix import is_dask
from .._validation.options import as_bool, as_number, count_threads, is_auto
from .._validation.regularization import convert_point_parameters, uses_c_or_l1_ratio
from .._validation.task import Data, Task
from .base import Trainer
from .diagnostics import warn_if_no_coefficient
from .search import SearchTrainer

AUTO_RATIOS = {"beta": 0.003, "alpha": 0.001}


class SingleTrainer(Trainer):
    # These are not parameters. They are set only on a clone of a search's `best_estimator_`.
    _calibrates = False
    _thresholds: Floats | None = None

    def _train(self, data: Data) -> None:
        # Invalid penalties are rejected before any data is read.
        self._build_grid(total_weight=1.0)
        options = self._make_solver_options()
        warm_start = as_bool(self.warm_start, "warm_start")
        reject_on_dask(warm_start=warm_start and is_dask(data.X))
        with self._fit_transaction(data.y):
            if "auto" in (self.alpha, self.beta) and not is_penalty_given(self):
                self._fit_by_search(data)
            else:
                self._fit_point(data, options)
                warn_if_no_coefficient(self)
            if self._calibrates:
                self._calibrate(data)
            if self._thresholds is not None and len(self._thresholds) == len(self.intercept_):
                self._apply_thresholds(self._thresholds)

    def _make_search(self) -> SearchTrainer:
        """Return an unfitted search with default options."""
        raise NotImplementedError

    def _make_matching_search(self, **params: Any) -> SearchTrainer:
        search = self._make_search()
        shared = vars(search).keys() & vars(self).keys() - {"l1_ratio"}
        vars(search).update({name: getattr(self, name) for name in shared} | params)
        return search

    def _fit_by_search(self, data: Data) -> None:
        """Choose the "auto" penalties by cross-validation. The other one, if any, is 0."""
        zeros = {f"{name}s": [0] for name in ("alpha", "beta") if not is_auto(getattr(self, name))}
        search = self._make_matching_search(**zeros)
        search._reports_folds = False
        search._train(data)
        for name in (*MODEL_ATTRIBUTES, *INPUT_ATTRIBUTES):
            self.__dict__.pop(name, None)
            if name in vars(search):
                setattr(self, name, vars(search)[name])

    def _calibrate(self, data: Data) -> None:
        """Fit probabilities to the held-out scores at this model's penalties."""
        options = {
            name: self._fitted_options[name] for name in ("loss", "standardize", "multi_class")
        }
        search = self._make_matching_search(
            alphas=[self.alpha_], betas=[self.beta_], calibrate=True, **options
        )
        search._reports_diagnostics = False
        search._train(data)
        if link := get_calibration(search):
            if self._thresholds is None:
                self.intercept_ = search.intercept_
            else:
                link = link.shift(search.intercept_ - self.intercept_)
            link.store_in(self)

    def _fit_point(self, data: Data, options: OptionsSpec) -> None:
        validated, problem = self._validate_training_data(data)
        with open_backend(validated, problem, options, count_threads(self.n_jobs)) as backend:
            point = self._build_grid(backend.task.total_weight)
            if self.warm_start:
                backend.task = self._add_warm_start(backend.task)
            fit = fit_point(backend, point, options, self.progress)
            self._set_fit(backend, data.y, fit)
        fit.convergence.warn_if_unconverged(options, self._convergence_warning)

    def _build_grid(self, total_weight: float) -> GridSpec:
        def get_unit(penalty: Any) -> Unit:
            return "robust_limited" if is_auto(penalty) else "absolute"

        if uses_c_or_l1_ratio(self):
            grid = convert_point_parameters(self, total_weight, not self._is_classifier)
        elif is_auto(self.beta) and not is_auto(self.alpha) and self._resolve_penalty("alpha") > 0:
            grid = GridSpec([0.0], "absolute", [[self._resolve_penalty("alpha")]], "absolute")
        else:
            betas = [self._resolve_penalty("beta")]
            grid = GridSpec(
                betas, get_unit(self.beta), [[self._resolve_penalty("alpha")]], get_unit(self.alpha)
            )
        if resolve_relax(self) and grid.alphas == [[0]]:
            raise ValueError("relax=True refits without the L1 term, so it requires alpha above 0")
        return grid

    def _resolve_penalty(self, name: str) -> float:
        parameter = getattr(self, name)
        value = AUTO_RATIOS[name] if is_auto(parameter) else as_number(parameter, name)
        if not 0 <= value < np.inf:
            raise ValueError(f"{name} must be finite and not negative, got {value}")
        return value

    def _add_warm_start(self, task: Task) -> Task:
        """Start from the previous coefficients, if they are for the same features and classes."""
        shape = task.n_scores, task.features.n_features
        if not self._is_fitted or self._coefs.shape != shape:
            return task
        if task.classes is not None and list(self.classes_) != list(task.classes):
            return task
        return task.with_warm_start(sp.csr_array(self._coefs))
