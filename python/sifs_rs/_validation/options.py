"""Scalar options and grids."""

import os
from numbers import Integral, Real
from typing import Any

import numpy as np

from .. import _core
from .._specs import GridSpec, OptionsSpec, Unit
from .matrix import as_real_array

DEFAULT_BETA_RATIOS = np.array([0.6, 0.2, 0.05, 0.008, 0.001])
DEFAULT_ALPHA_RATIOS = np.geomspace(0.1, 1e-4, 10)
MAX_THREADS = 1024


def as_number(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ValueError(f"{name} must be a number, got {value!r}")
    return float(value)


def as_integer(value: Any, name: str, min_value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < min_value:
        raise ValueError(f"{name} must be an integer of at least {min_value}, got {value!r}")
    return int(value)


def as_bool(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def check_choice(value: Any, name: str, *choices: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def count_threads(n_jobs: Any) -> int:
    """Follow joblib: -1 is every core and -2 all but one. None also obeys OMP_NUM_THREADS."""
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        cores = _core.count_usable_cores()
        return min(cores, int(limit)) if limit.isdecimal() and int(limit) > 0 else cores
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, got {n_jobs!r}")
    count = int(n_jobs)
    return min(count, MAX_THREADS) if count > 0 else max(1, _core.count_usable_cores() + 1 + count)


def make_solver_options(
    *,
    screening: Any,
    first: Any,
    solver: Any,
    tol: Any,
    max_iter: Any,
    keep_dual: Any,
    random_state: Any,
    verbose: Any,
) -> OptionsSpec:
    return OptionsSpec(
        screening=str(screening),
        first=str(first),
        solver=str(solver),
        tol=as_number(tol, "tol"),
        max_iter=min(as_integer(max_iter, "max_iter", 1), 2**31 - 1),
        keep_dual=as_bool(keep_dual, "keep_dual"),
        seed=_draw_seed(random_state),
        verbose=_as_verbosity(verbose),
    )


def _as_verbosity(verbose: Any) -> int:
    if isinstance(verbose, bool):
        return int(verbose)
    return min(2, as_integer(verbose, "verbose", 0))


def _draw_seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        # As in scikit-learn, None is NumPy's global random state.
        return int((random_state or np.random).randint(2**31 - 1))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    return as_integer(random_state, "random_state", 0) % 2**64


def make_grid_spec(betas: Any, alphas: Any, beta_ratios: Any, alpha_ratios: Any) -> GridSpec:
    beta_values = _as_axis("beta", betas, beta_ratios, DEFAULT_BETA_RATIOS, max_ndim=1)
    alpha_values = _as_axis("alpha", alphas, alpha_ratios, DEFAULT_ALPHA_RATIOS, max_ndim=2)
    rows = np.atleast_2d(alpha_values).tolist()
    beta_unit = _get_unit(betas, beta_ratios)
    alpha_unit = _get_unit(alphas, alpha_ratios)
    return GridSpec(np.atleast_1d(beta_values).tolist(), beta_unit, rows, alpha_unit)


def _get_unit(absolute: Any, ratios: Any) -> Unit:
    if absolute is not None:
        return "absolute"
    return "robust" if ratios is None else "max"


def _as_axis(penalty: str, absolute: Any, ratios: Any, default: Any, max_ndim: int) -> Any:
    if absolute is not None and ratios is not None:
        raise ValueError(f"give {penalty}s or {penalty}_ratios, not both")
    name, value = (f"{penalty}_ratios", ratios) if absolute is None else (f"{penalty}s", absolute)
    if isinstance(value, Integral) and int(value) > 1:
        raise ValueError(
            f"{name}={value} is ambiguous, since LassoCV reads it as a number of values. For a "
            f"grid of that size, pass {penalty}_ratios=np.geomspace(1, 1e-3, {value}); for the one "
            f"value, pass {name}=[{value}]"
        )
    values = as_real_array(default if value is None else value, name)
    if values.ndim > max_ndim or values.size == 0:
        expected = "(B,)" if max_ndim == 1 else "(A,) or (B, A)"
        raise ValueError(f"{name} must have shape {expected} and not be empty, got {values.shape}")
    return values
