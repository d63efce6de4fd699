"""`SparseSVC` and `SparseSVCCV`: their documentation."""

from .._docstrings import expand_docstring
from .._training.models import SVCCVTrainer, SVCTrainer
from .classifier import Classifier
from .search import Search
from .single import SingleFit


@expand_docstring
class SparseSVC(Classifier, SingleFit, SVCTrainer):
    """A linear SVM with an elastic-net penalty, certified by its duality gap.

    It minimises `mean(loss) + alpha/2·‖w‖² + beta·‖w‖₁`. `SparseSVCCV` chooses both for you.
    y has a class for each row or, for multilabel data, is a matrix of 0 and 1.

    Parameters
    ----------
    $alpha
    $beta
    $class_weight
    $auto_multi_class
    $warm_start
    $classifier_loss
    $classifier_gamma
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
    $auto_share_features
    $relax
    $C
    l1_ratio : float, default=None
        The L1 term's fraction of the strength, instead of `beta`. The strength comes from `C`, or
        is `alpha` as in `SGDClassifier`. With neither, C is 1.
    $bounds

    Attributes
    ----------
    $classifier_attributes
    $fit_attributes
    $input_attributes

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sifs_rs import SparseSVC
    >>> X, y = make_classification(200, 20, n_redundant=0, class_sep=2, random_state=0)
    >>> model = SparseSVC(alpha=0.01, beta=0.1).fit(X, y)
    >>> model.predict(X[:3])
    array([0, 1, 1])
    >>> model.get_support(indices=True)
    array([15])
    >>> model.dual_gap_ <= model.tol
    True
    """

    def _make_search(self) -> Search:
        return SparseSVCCV()


@expand_docstring
class SparseSVCCV(Classifier, Search, SVCCVTrainer):
    """A `SparseSVC` whose penalties are chosen by cross-validation.

    The default grid runs from a handful of features to `beta=0`, and is extended where the score
    is best. Values of alpha or beta that you give are all scored. Every fold is fitted at the same
    penalties, and the chosen model is then fitted on all the rows.

    Parameters
    ----------
    cv : "auto", int, splitter, list of splits or None, default="auto"
        "auto" is five stratified folds, shuffled by `random_state`, with copies of a row in one
        fold. With many classes or on Dask, large data uses fewer of them. A number, or None for 5,
        means stratified folds in the order of the rows. Neither splits `groups`.
    scoring : str or callable, default=None
        Any scikit-learn scorer. None is the log loss with `loss="logistic"`, and otherwise accuracy
        or, for multilabel data, micro-F1. Sample weights weigh every score, and class weights the
        default one. It only chooses the model: `score` is always accuracy.
    $selection
    $max_features
    $betas
    $alphas
    $beta_ratios
    $alpha_ratios
    $class_weight
    $auto_multi_class
    $classifier_loss
    $classifier_gamma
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
    calibrate : bool, default=False
        Whether to fit `predict_proba` to the held-out scores at the chosen point: a sigmoid for two
        classes or for each label, and a softmax for multiclass data. Without `class_weight` or
        `tune_threshold`, the intercepts move so that `predict` gives the most probable class.
    $unpenalized
    $auto_share_features
    $relax
    $Cs
    $search_l1_ratio
    $bounds
    tune_threshold : bool, default=False
        Whether to move the decision threshold of two classes, or of each label, to where the
        held-out scores give the best `scoring`. Probabilities stay as they are. Grid points are
        also compared at tuned thresholds, each fold at those of the other folds.

    Attributes
    ----------
    $search_attributes
    $classifier_attributes
    threshold_ : ndarray of shape (1,) or (n_labels,)
        Only with `tune_threshold`: the thresholds, already subtracted from `intercept_`.
    $fit_attributes
    $input_attributes

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sifs_rs import SparseSVCCV
    >>> X, y = make_classification(200, 20, n_redundant=0, class_sep=2, random_state=0)
    >>> search = SparseSVCCV(max_features=3, calibrate=True).fit(X, y)
    >>> search.best_score_ > 0.9
    True
    >>> len(search.get_support(indices=True)) <= 3
    True
    >>> search.predict_proba(X[:5]).shape
    (5, 2)
    """

    def _make_single_fit(self) -> SparseSVC:
        return SparseSVC()
