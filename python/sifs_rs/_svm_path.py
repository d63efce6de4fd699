"""`svm_path`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from numpy.typing import ArrayLike

from ._backend.factory import open_backend
from ._backend.fit import fit_path
from ._backend.protocol import ProblemOptions
from ._docstrings import expand_docstring
from ._model.convergence import Convergence
from ._model.path import SVMPath
from ._validation.frames import get_column_names
from ._validation.options import count_threads, make_grid_spec, make_solver_options
from ._validation.task import Data


@expand_docstring
def svm_path(
    X: Any,
    y: ArrayLike,
    *,
    betas: ArrayLike | None = None,
    alphas: ArrayLike | None = None,
    beta_ratios: ArrayLike | None = None,
    alpha_ratios: ArrayLike | None = None,
    loss: str = "smoothed_hinge",
    gamma: float | Literal["auto"] = "auto",
    epsilon: float = 0.0,
    multi_class: str = "ovr",
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    penalty_factor: ArrayLike | Mapping[Any, float] | None = None,
    standardize: bool = False,
    screening: str = "auto",
    first: str = "samples",
    solver: str = "auto",
    tol: float = 1e-6,
    max_iter: int = 10_000,
    keep_dual: bool = False,
    n_jobs: int | None = None,
    progress: bool | Literal["auto"] = "auto",
    random_state: Any = 0,
    verbose: int = 0,
    unpenalized: Sequence[str | int] | None = None,
    share_features: bool = False,
    bounds: tuple[Any, Any] | None = None,
    offset: ArrayLike | None = None,
) -> SVMPath:
    """Fit an elastic-net SVM at every point of a grid of penalties.

    Each model minimises `mean(loss) + alpha/2·‖w‖² + beta·‖w‖₁`, and comes with the duality gap of
    the full problem. The default grid has 5 betas from 0.6 to 0.001 of `beta_max`, and 10 alphas
    from 0.1 to 0.0001 of `alpha_max`, both measured without outliers. It, and every "auto", may be
    retuned in a later release.

    Parameters
    ----------
    $X
    y : array-like of shape (n_samples,)
        Class labels, of which the larger of two is the positive class; or real targets.
    $betas
    $alphas
    $beta_ratios
    $alpha_ratios
    loss : str, default="smoothed_hinge"
        Or "squared_hinge", "hinge", or "logistic", which is also called "log_loss". For regression:
        "smoothed_epsilon_insensitive", which at `epsilon=0` is Huber's loss,
        "squared_epsilon_insensitive", "epsilon_insensitive", or "squared_error", which is half the
        squared error.
    gamma : float or "auto", default="auto"
        The smoothing width of the two smoothed losses. For the hinge it lies strictly between 0
        and 1, and "auto" is 0.5. In regression "auto" is three standard deviations of y, with far
        outliers clipped.
    $epsilon
    $multi_class
    $fit_intercept
    $sample_weight
    $penalty_factor
    $standardize
    $screening
    $first
    $solver
    $tol
    $max_iter
    keep_dual : bool, default=False
        Whether to return the duals that certify each gap.
    $n_jobs
    $progress
    $random_state
    $verbose
    $unpenalized
    $share_features
    $bounds
    $fit_offset

    Returns
    -------
    SVMPath
        Every model, with its gap.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sifs_rs import svm_path
    >>> X, y = make_classification(200, 20, n_redundant=0, class_sep=2, random_state=0)
    >>> path = svm_path(X, y, betas=[0.3, 0.1, 0.01], alphas=[1.0, 0.01])
    >>> path.n_nonzero
    array([[ 1,  1],
           [ 3,  1],
           [16, 14]])
    >>> bool(path.converged.all())
    True
    """
    grid = make_grid_spec(betas, alphas, beta_ratios, alpha_ratios)
    options = make_solver_options(
        screening=screening,
        first=first,
        solver=solver,
        tol=tol,
        max_iter=max_iter,
        keep_dual=keep_dual,
        random_state=random_state,
        verbose=verbose,
    )
    feature_names = get_column_names(X)
    task_options: dict[str, Any] = {
        "names": feature_names,
        "penalty_factor": penalty_factor,
        "unpenalized": unpenalized,
        "fit_intercept": fit_intercept,
        "standardize": standardize,
        "loss": loss,
        "gamma": gamma,
        "epsilon": epsilon,
        "multi_class": multi_class,
        "share_features": share_features,
        "bounds": bounds,
    }
    data = Data(X, y, sample_weight, offset)
    with open_backend(
        data, ProblemOptions(task_options), options, count_threads(n_jobs)
    ) as backend:
        path = fit_path(backend, grid, options, progress)
    convergence = Convergence.from_models(path.gaps, path.converged, path.n_iter)
    if convergence.n_failed:
        # Importing scikit-learn takes longer than many paths do.
        from sklearn.exceptions import ConvergenceWarning

        convergence.warn_if_unconverged(options, ConvergenceWarning)
    return replace(path, feature_names=feature_names)
