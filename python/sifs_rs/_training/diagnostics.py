"""Warnings about a fitted model. Each names one cause, its values and one parameter."""

from typing import Any

import numpy as np

from .._model.constant import compute_class_fractions
from .._model.cv_results import TIE_TOLERANCE, SearchTable, warn_if_best_on_edge
from .._specs import GridSpec
from .._text import warn
from .._validation.defaults import is_penalty_given
from .._validation.regularization import uses_c_or_l1_ratio
from .._validation.task import Task

# A gain over the constant model of fewer standard errors than this may be chance.
MIN_STANDARD_ERRORS = 2.0
# A model that removes this fraction of the constant's errors is significant at any row count.
MIN_ERROR_REDUCTION = 0.2
# By chance, the best model of a grid gains an R² of about this divided by the number of rows.
CHANCE_R_SQUARED = 3.0
# Classes are imbalanced if one has more than this fraction of the weight.
MAX_BALANCED_FRACTION = 0.7


def warn_of_search_problems(search: Any, task: Task, grid: GridSpec, table: SearchTable) -> None:
    """Warn of an empty or uninformative model, or else of a grid that was too small."""
    has_absolute_beta = is_penalty_given(search) and grid.beta_unit == "absolute"
    if has_absolute_beta and warn_if_no_coefficient(search):
        return
    if warn_if_uninformative(search, task, table):
        return
    if not uses_c_or_l1_ratio(search):
        parameter_names = {
            name: f"{name}s" if getattr(search, f"{name}s") is not None else f"{name}_ratios"
            for name in grid.explicit_axes
        }
        warn_if_best_on_edge(table.grid, table.feasible_scores, parameter_names)
    if table.is_truncated:
        warn_of_truncated_search(search)


def warn_if_no_coefficient(model: Any) -> bool:
    """Warn if a given L1 penalty has left no coefficient, and return whether it has."""
    is_empty = bool(model.beta_ > 0 and not abs(model._coefs).sum())
    if is_empty:
        total_weight = model._fitted_options["total_weight"]
        warn(
            f"Every coefficient is 0, since the L1 weight beta={model.beta_:.3g} is too large for "
            "this data. The penalties are added to the mean loss, so divide the alpha of "
            f"scikit-learn's LogisticRegression by n_samples={total_weight:g}, or pass C=1/alpha."
        )
    return is_empty


def warn_if_uninformative(search: Any, task: Task, table: SearchTable) -> bool:
    """Warn if the chosen model does not beat the constant one on the folds, and return whether."""
    scoring = search.scoring
    name = search._score_name
    if (
        task.is_single_label
        and table.max_test_class_count == 1
        and scoring not in (None, "accuracy", "neg_log_loss", "neg_brier_score")
        and isinstance(scoring, str)
    ):
        warn(
            f"The scores mean little: each of the {len(table.scores)} test folds holds one class "
            f"only, and {name} compares classes within a fold. Set cv to fewer folds."
        )
        return True
    scores = table.scores[:, table.best]
    is_scored = np.isfinite(scores) & np.isfinite(table.baseline_scores)
    if not is_scored.any():
        return False
    baseline = table.baseline_scores[is_scored].mean()
    gains = (scores - table.baseline_scores)[is_scored]
    if _is_significant(name, table.test_row_count, gains, baseline):
        return False
    comparison = f"cross-validated {name} is {baseline + gains.mean():.3g}, against {baseline:.3g}"
    if not search._has_sequential_folds and (cause := _describe_rare_classes(search, task)):
        # Such a model may still rank the rows well.
        warn(f"The model's {comparison} for a constant prediction. {cause}")
    else:
        warn(
            f"The model is no better than a constant one, beyond chance: its {comparison}. "
            f"{_describe_cause(search)}"
        )
    return True


def _is_significant(score_name: str, row_count: int, gains: Any, baseline: float) -> bool:
    """Whether the `gains` on the folds over the constant's score, `baseline`, exceed chance."""
    if baseline == 1:
        return True
    min_gain = float(MIN_STANDARD_ERRORS * np.std(gains) / np.sqrt(max(1, len(gains) - 1)))
    if score_name in ("accuracy", "R²", "r2"):
        # These scores have a known standard error, more reliable than the variance of a few folds.
        standard_error = CHANCE_R_SQUARED / row_count
        if score_name == "accuracy":
            standard_error = np.sqrt(abs(baseline * (1 - baseline)) / row_count)
        min_gain = min(MIN_STANDARD_ERRORS * standard_error, MIN_ERROR_REDUCTION * (1 - baseline))
    elif 0 < baseline < 1:
        # A few folds can agree by chance. A proportion of the rows has at least this error.
        min_gain = max(min_gain, np.sqrt(baseline * (1 - baseline) / row_count))
    return bool(gains.mean() > min_gain + TIE_TOLERANCE * abs(baseline))


def _describe_rare_classes(search: Any, task: Task) -> str | None:
    if search._score_name == "micro-F1" and not search._tunes_thresholds:
        return "Few labels reach the threshold of 0: set tune_threshold=True."
    if (
        task.classes is not None
        and not task.is_multilabel
        and search._score_name == "accuracy"
        and search.class_weight is None
    ):
        fraction = compute_class_fractions(task.y, task.problems.sample_weight, task.classes).max()
        if fraction > MAX_BALANCED_FRACTION:
            return (
                f"One class has {fraction:.1%} of the weight, so accuracy is insensitive to the "
                "others: set class_weight='balanced'."
            )
    return None


def _describe_cause(search: Any) -> str:
    if search.max_features is not None and search.max_features < search.n_features_in_:
        return f"It may use only {search.max_features} features: raise max_features."
    if search._has_sequential_folds:
        return "The folds follow the order of the rows: set cv='auto'."
    explicit_names = [
        name
        for name in ("Cs", "alphas", "alpha_ratios", "betas", "beta_ratios")
        if getattr(search, name) is not None and np.any(getattr(search, name))
    ]
    if explicit_names:
        return f"Only the given penalties were tried: set {explicit_names[0]}=None."
    return "The folds show no linear relation between X and y: add rows or features to X."


def warn_of_truncated_search(search: Any) -> None:
    remedy = (
        "replace X by its principal components"
        if search._fitted_options["standardize"]
        else "set standardize=True"
    )
    warn(
        f"The validation loss was still falling at alpha={search.alphas_.min():.2g}, the weakest "
        f"penalty that can be solved, since the columns are ill-conditioned: {remedy}."
    )


def warn_of_training_calibration(search: Any) -> None:
    warn(
        "The scores of the folds' models are on another scale than those of the final model, "
        f"which has {len(search._find_used_features())} features. So the probabilities were "
        "fitted to the training rows, and may be too confident: set loss='logistic'."
    )
