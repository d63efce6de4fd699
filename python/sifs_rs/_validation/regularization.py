"""Conversion of other libraries' `C` and `l1_ratio` to alpha and beta.

With n the total weight of the rows, a strength λ = 1/(C·n) and a ratio r give alpha = λ·(1 - r) and
beta = λ·r.
"""

from numbers import Integral
from typing import Any

import numpy as np

from .._specs import GridSpec
from .matrix import as_real_array
from .options import as_integer, as_number, is_auto

# A count of `Cs` spans these, as it does in `LogisticRegressionCV`.
C_RANGE = 1e-4, 1e4


def uses_c_or_l1_ratio(model: Any) -> bool:
    """Whether the penalties are given as a strength and a ratio, as other libraries do."""
    return any(getattr(model, name, None) is not None for name in ("C", "Cs", "l1_ratio"))


def convert_point_parameters(model: Any, total_weight: float, is_regression: bool) -> GridSpec:
    """Return the one grid point. Given only `l1_ratio`, C is 1 or, in regression, alpha is 1."""
    if not is_auto(model.beta):
        raise ValueError("beta cannot be combined with C or l1_ratio, which set both penalties")
    if model.C is not None and not is_auto(model.alpha):
        raise ValueError("C and alpha both set the strength of the penalty: give only one")
    ratio = 0.0 if model.l1_ratio is None else as_number(model.l1_ratio, "l1_ratio")
    if not is_auto(model.alpha):
        strength = _check_positive(as_number(model.alpha, "alpha"), "alpha")
    elif model.C is None and is_regression:
        strength = 1.0
    else:
        inverse = _check_positive(1.0 if model.C is None else as_number(model.C, "C"), "C")
        strength = 1 / (inverse * total_weight) if inverse * total_weight else np.inf
    return _build_grid([strength], [_check_l1_ratio(ratio)])


def convert_search_parameters(
    search: Any, total_weight: float
) -> tuple[GridSpec | None, list[float]]:
    """Return the grid or, if the search is to find the strength, the ratios that it follows."""
    for name in ("betas", "beta_ratios", "alpha_ratios"):
        if getattr(search, name) is not None:
            raise ValueError(
                f"{name} cannot be combined with Cs or l1_ratio, which set both penalties"
            )
    if search.Cs is not None and search.alphas is not None:
        raise ValueError("Cs and alphas both set the strength of the penalty: give only one")
    given_ratios = 0.0 if search.l1_ratio is None else search.l1_ratio
    ratios = [_check_l1_ratio(ratio) for ratio in _as_values(given_ratios, "l1_ratio")]
    if isinstance(search.Cs, Integral):
        values = np.geomspace(*C_RANGE, _check_count(search.Cs, "Cs"))
        return _build_grid(_convert_c_to_strengths(values, "Cs", total_weight), ratios), []
    if search.Cs is not None:
        return _build_grid(_convert_c_to_strengths(search.Cs, "Cs", total_weight), ratios), []
    if isinstance(search.alphas, Integral):
        # As in LassoCV this is a count. It is only checked, since the search picks its own points.
        _check_count(search.alphas, "alphas")
    elif search.alphas is not None:
        return _build_grid(_as_positive_values(search.alphas, "alphas"), ratios), []
    return None, ratios


def compute_c(alpha: float, beta: float, total_weight: float) -> float:
    return 1 / ((alpha + beta) * total_weight) if alpha + beta > 0 else np.inf


def compute_l1_ratio(alpha: float, beta: float) -> float:
    return beta / (alpha + beta) if beta > 0 else 0.0


def _check_count(count: Any, name: str) -> int:
    if count == 1:
        raise ValueError(f"{name}=1 would be a number of values: for the value, pass {name}=[1]")
    return as_integer(count, name, 2)


def _as_values(value: Any, name: str) -> list[float]:
    values = np.atleast_1d(as_real_array(value, name))
    if values.ndim != 1 or not values.size:
        raise ValueError(f"{name} must be a number or a list of numbers, got {value!r}")
    return list(values.tolist())


def _check_positive(value: float, name: str) -> float:
    if not 0 < value < np.inf:
        raise ValueError(
            f"{name} must be positive and finite, since a model with no penalty has no duality gap "
            f"to certify it; got {value!r}"
        )
    return value


def _check_l1_ratio(ratio: float) -> float:
    if not 0 <= ratio <= 1:
        raise ValueError(f"l1_ratio must be between 0 and 1, got {ratio!r}")
    return ratio


def _as_positive_values(value: Any, name: str) -> list[float]:
    return [_check_positive(number, name) for number in _as_values(value, name)]


def _convert_c_to_strengths(value: Any, name: str, total_weight: float) -> list[float]:
    return list((1 / (np.array(_as_positive_values(value, name)) * total_weight)).tolist())


def _build_grid(strengths: list[float], ratios: list[float]) -> GridSpec:
    """Return one row at beta = 0 or, if any ratio is above 0, a row for each point."""
    if not any(ratios):
        return GridSpec([0.0], "absolute", [strengths], "absolute")
    alphas = [[(1 - ratio) * strength] for ratio in ratios for strength in strengths]
    betas = [ratio * strength for ratio in ratios for strength in strengths]
    return GridSpec(betas, "absolute", alphas, "absolute")
