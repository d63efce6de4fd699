"""The resolution of an estimator's "auto" options.

A caller who gives a penalty has specified a problem: no option that defines it then depends on the
data. Where the estimator chooses the penalties, it also chooses the scaling and the loss.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._losses import NOT_SMOOTH, resolve_loss_alias
from .options import as_bool, is_auto
from .regularization import uses_c_or_l1_ratio
from .statistics import ColumnStatistics

# The scales of columns are compared among those that are not 0 in this fraction of the rows.
MIN_DENSITY = 0.25
# X is standardized if its largest standard deviation exceeds the smallest by this factor.
MAX_SCALE_RATIO = 10
# The factor for wide data, where the differences in scale often carry information.
MAX_WIDE_SCALE_RATIO = 100
# A column below this fraction of the median scale holds rounding errors, as in some embeddings.
NEGLIGIBLE_SCALE = 1e-5
# A standard deviation counts as at most this many times the column's typical absolute value.
MAX_DEVIATION_PER_MAGNITUDE = 5
# With fewer rows, chance alone makes the standard deviations differ by those factors.
MIN_ROWS = 5
# Up to this many columns, one-vs-rest often cannot separate a class that lies between others.
MAX_NARROW_COLUMNS = 200
# Data that is not narrow counts as text if at most this fraction of its entries is not 0.
MAX_TEXT_DENSITY = 0.05


def is_penalty_given(model: Any) -> bool:
    """Whether the caller has set the scale of a penalty. A value of 0 is the same in any units."""
    penalties = (getattr(model, name, None) for name in ("alpha", "beta", "alphas", "betas"))
    return uses_c_or_l1_ratio(model) or any(
        not (value is None or is_auto(value)) and np.any(value) for value in penalties
    )


def resolve_initial_loss(model: Any) -> Any:
    """Return the loss as far as it does not depend on the data: all but the choice of softmax."""
    if not is_auto(model.loss):
        return resolve_loss_alias(model.loss)
    if model._is_classifier:
        return "smoothed_hinge"
    is_huber = not is_auto(model.gamma) or model.epsilon != 0
    return "smoothed_epsilon_insensitive" if is_huber else "squared_error"


def resolve_options(
    model: Any,
    get_statistics: Callable[[], ColumnStatistics],
    is_multiclass: bool,
    is_multilabel: bool,
) -> dict[str, Any]:
    """Return `standardize` and `loss` and, for a classifier, `multi_class` and `share_features`."""
    tunes_penalties = not is_penalty_given(model)
    standardize = model.standardize
    if is_auto(standardize):
        standardize = tunes_penalties and _has_mixed_scales(get_statistics())
    loss = resolve_initial_loss(model)
    if not model._is_classifier:
        return {"standardize": standardize, "loss": loss}

    supports_coupling = model.screening in ("auto", "none") and model.solver == "auto"
    multi_class = model.multi_class
    if is_auto(multi_class):
        multi_class = "ovr"
        if tunes_penalties and is_multiclass and supports_coupling:
            statistics = get_statistics()
            is_narrow = statistics.column_count <= MAX_NARROW_COLUMNS
            if is_auto(model.loss) and is_auto(model.gamma) and is_narrow:
                loss = "logistic"
            if loss == "logistic" and not _is_text(statistics):
                multi_class = "joint"
    share_features = model.share_features
    if is_auto(share_features):
        share_features = (
            _limits_features(model)
            and (is_multiclass or is_multilabel)
            and supports_coupling
            and loss not in NOT_SMOOTH
            and (multi_class != "joint" or loss == "logistic")
            and model.bounds is None
        )
    options = {"multi_class": multi_class, "share_features": share_features}
    return {"standardize": standardize, "loss": loss, **options}


def resolve_relax(model: Any) -> bool:
    """Return `relax`. "auto" is on under `max_features`, unless a grid point has no L2 term."""
    if not is_auto(model.relax):
        return as_bool(model.relax, "relax")
    if not _limits_features(model):
        return False
    has_zero_alpha = any(
        values is not None and not np.all(values) for values in (model.alphas, model.alpha_ratios)
    )
    return not (has_zero_alpha or np.any(np.equal(model.l1_ratio, 1)))


def resolve_scoring(search: Any) -> Any:
    """None selects the core's default: accuracy, micro-F1 or R²."""
    # The log loss does not depend on the threshold, so it cannot tune one.
    is_logistic = resolve_loss_alias(search.loss) == "logistic" and not search._tunes_thresholds
    return "neg_log_loss" if search.scoring is None and is_logistic else search.scoring


def _limits_features(model: Any) -> bool:
    """Whether a search has a `max_features` below the number of columns that it is fitted to."""
    max_features = getattr(model, "max_features", None)
    return max_features is not None and bool(max_features < model.n_features_in_)


def _is_text(statistics: ColumnStatistics) -> bool:
    density = statistics.densities.sum() / statistics.column_count
    return bool(statistics.column_count > MAX_NARROW_COLUMNS and density <= MAX_TEXT_DENSITY)


def _has_mixed_scales(statistics: ColumnStatistics) -> bool:
    if statistics.row_count < MIN_ROWS:
        return False
    # Standardising inflates rare words, which loses more accuracy than a few large columns do.
    densities = statistics.densities
    if _is_text(statistics) and densities[densities < MIN_DENSITY].sum() > densities.sum() / 2:
        return False
    std_devs = statistics.std_devs
    is_dense = statistics.densities >= MIN_DENSITY
    # A sparse column's deviation mostly reflects its density, so only the largest is compared.
    scales = np.append(std_devs[is_dense], std_devs[~is_dense].max(initial=0))
    scales = scales[scales > 0]
    if len(scales):
        scales = scales[scales > NEGLIGIBLE_SCALE * np.median(scales)]
    is_wide = statistics.column_count > statistics.row_count or _is_text(statistics)
    max_ratio = MAX_WIDE_SCALE_RATIO if is_wide else MAX_SCALE_RATIO
    # One outlier must not make a column count as large: standardizing would then hide its signal.
    max_scale = np.minimum(std_devs, MAX_DEVIATION_PER_MAGNITUDE * statistics.magnitudes).max()
    return bool(len(scales) and max_scale > max_ratio * scales.min())
