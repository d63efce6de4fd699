"""`SparseSVR` and `SparseSVRCV`: their documentation."""

from .._docstrings import expand_docstring
from .._training.models import SVRCVTrainer, SVRTrainer
from .regressor import Regressor
from .search import Search
from .single import SingleFit


@expand_docstring
class SparseSVR(Regressor, SingleFit, SVRTrainer):
    """Linear support vector regression with an elastic-net penalty, certified by its duality gap.

    It minimises `mean(loss) + alpha/2·‖w‖² + beta·‖w‖₁`. `SparseSVRCV` chooses both for you.

    Parameters
    ----------
    $alpha
    $beta
    $warm_start
    $regressor_loss
    $regressor_gamma
    $epsilon
    $fit_intercept
    $penalty_factor
    $auto_standardize
    $screening
    $first
    $solver
    $tol
    $max_iter
    $n_jobs
    $progress
    $random_state
    $verbose
    $unpenalized
    $relax
    $C
    l1_ratio : float, default=None
        The L1 term's fraction of the strength, instead of `beta`. The strength comes from `C`, or
        is `alpha` as in `ElasticNet`. With neither, it is 1.
        `SparseSVR(a, l1_ratio=1, loss="squared_error")` is `Lasso(a)`.
    $bounds

    Attributes
    ----------
    $regressor_attributes
    $fit_attributes
    $input_attributes

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sifs_rs import SparseSVR
    >>> X, y = make_regression(200, 20, n_informative=3, noise=1, random_state=0)
    >>> lasso = SparseSVR(1.0, l1_ratio=1, loss="squared_error").fit(X, y)
    >>> lasso.get_support(indices=True)
    array([ 0, 13, 17])
    >>> lasso.score(X, y) > 0.99
    True
    """

    def _make_search(self) -> Search:
        return SparseSVRCV()


@expand_docstring
class SparseSVRCV(Regressor, Search, SVRCVTrainer):
    """A `SparseSVR` whose penalties are chosen by cross-validation.

    The default grid runs from a handful of features to `beta=0`, and is extended where the score
    is best. Values of alpha or beta that you give are all scored. Every fold is fitted at the same
    penalties, and the chosen model is then fitted on all the rows.

    Parameters
    ----------
    cv : "auto", int, splitter, list of splits or None, default="auto"
        "auto" is five folds, shuffled by `random_state`, with copies of a row in one fold. On
        Dask, large data uses fewer of them. A number, or None for 5, means folds in the order of
        the rows. Neither splits `groups`.
    scoring : str or callable, default=None
        Any scikit-learn scorer. None ranks by the validation loss, and reports R². Sample
        weights weigh the scores too. It only chooses the model: `score` is always R².
    $selection
    $max_features
    $betas
    $alphas
    $beta_ratios
    $alpha_ratios
    $regressor_loss
    $regressor_gamma
    $epsilon
    $fit_intercept
    $penalty_factor
    $auto_standardize
    $screening
    $first
    $solver
    $tol
    $max_iter
    $n_jobs
    $progress
    $random_state
    $verbose
    $cv_tol
    $unpenalized
    $relax
    $Cs
    $search_l1_ratio
    $bounds

    Attributes
    ----------
    $search_attributes
    $regressor_attributes
    $fit_attributes
    $input_attributes

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sifs_rs import SparseSVRCV
    >>> X, y = make_regression(200, 20, n_informative=3, noise=1, random_state=0)
    >>> search = SparseSVRCV().fit(X, y)
    >>> search.best_score_ > 0.99
    True
    >>> sorted(search.best_params_)
    ['alpha', 'beta', 'loss', 'relax', 'standardize']
    """

    def _make_single_fit(self) -> SparseSVR:
        return SparseSVR()
