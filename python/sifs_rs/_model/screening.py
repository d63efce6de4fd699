"""The paper's screening rules, without a solver."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .. import _core
from .._docstrings import expand_docstring
from .._specs import Booleans, Floats
from .._validation.matrix import Features
from .._validation.options import as_number, count_threads
from .._validation.task import make_task
from .._validation.vectors import as_vector
from .path import Trigger


@dataclass(frozen=True, eq=False, kw_only=True)
class Screening:
    """The features and samples proved inactive. A row of weight 0 is in neither set of samples.

    Attributes
    ----------
    zero_features : ndarray of bool, of shape (p,)
        The features that have no weight.
    zero_samples, one_samples : ndarray of bool, of shape (n,)
        The samples with θ = 0 and with θ = 1.
    triggers : list of Trigger
        The rules in the order they ran.
    """

    zero_features: Booleans
    zero_samples: Booleans
    one_samples: Booleans
    triggers: list[Trigger]


@expand_docstring
def screen(
    X: Any,
    y: ArrayLike,
    *,
    alpha: float,
    beta: float,
    reference: tuple[float, Any, ArrayLike] | None = None,
    gamma: float = 0.5,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    penalty_factor: ArrayLike | Mapping[Any, float] | None = None,
    first: str = "samples",
    n_jobs: int | None = None,
) -> Screening:
    """Prove features and samples inactive for a smoothed-hinge SVM, without solving it.

    Parameters
    ----------
    $local_X
    y : array-like of shape (n_samples,)
        The labels of two classes.
    alpha : float
        The weight of the L2 term, above 0.
    beta : float
        The weight of the L1 term.
    reference : (alpha0, coef0, dual0), default=None
        A model at the same `beta`, of any accuracy: an inexact one screens less, and is still safe.
        An infeasible dual is projected, and the best intercept is found. None uses the closed form
        at `alpha_max` or, with an intercept, the model whose coefficients are all 0.
    gamma : float, default=0.5
        The smoothing width of the hinge, strictly between 0 and 1.
    $fit_intercept
    $sample_weight
    $penalty_factor
    $first
    $n_jobs

    Returns
    -------
    Screening
        The masks `zero_features`, `zero_samples` and `one_samples`, of what is proved to have a
        coefficient of 0, a dual of 0 and a dual of 1; and `triggers`, the rules as they ran.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sifs_rs import screen, svm_path
    >>> X, y = make_classification(300, 100, random_state=0)
    >>> known = svm_path(X, y, betas=[0.1], alphas=[0.1], keep_dual=True)
    >>> reference = (0.1, known.coefs[[0]], known.duals[0, 0])
    >>> proved = screen(X, y, alpha=0.099, beta=0.1, reference=reference)
    >>> int(proved.zero_features.sum()) > 50
    True
    """
    task = make_task(
        X,
        y,
        sample_weight=sample_weight,
        penalty_factor=penalty_factor,
        fit_intercept=fit_intercept,
        standardize=False,
        loss="smoothed_hinge",
        gamma=as_number(gamma, "gamma"),
    )
    if task.n_scores > 1:
        raise ValueError(f"screen needs two classes, but y has {task.n_scores}")
    features = task.features
    result = _core.screen(
        task.problems,
        as_number(alpha, "alpha"),
        as_number(beta, "beta"),
        None if reference is None else _as_reference(reference, features),
        str(first),
        count_threads(n_jobs),
    )
    triggers = [Trigger(*trigger) for trigger in result.pop("triggers")]
    if features.columns is not None:
        zero_features = np.ones(features.n_features, bool)
        zero_features[features.columns] = result["zero_features"]
        result["zero_features"] = zero_features
        k = [trigger.rule for trigger in triggers].index("features")
        n_empty = features.n_features - len(features.columns)
        triggers[k] = Trigger("features", triggers[k].found + n_empty)
    return Screening(triggers=triggers, **result)


def _as_reference(reference: Any, features: Features) -> tuple[float, Floats, Floats]:
    if not isinstance(reference, tuple | list) or len(reference) != 3:
        raise ValueError("reference must be None or (alpha0, coef0, dual0)")
    alpha, coef, dual = reference
    name = "the reference's coef"
    coef = as_vector(np.ravel(coef.toarray() if sp.issparse(coef) else coef), name)
    dual = as_vector(dual, "the reference's dual")
    return as_number(alpha, "the reference's alpha"), features.select(coef, name), dual
