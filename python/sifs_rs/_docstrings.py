"""Parts of docstrings that several public names share, each written once."""

import re
from collections.abc import Callable
from inspect import cleandoc
from textwrap import indent
from typing import Any

PLACEHOLDER = re.compile(r"^(?P<margin> *)\$(?P<key>\w+)$", re.MULTILINE)


def expand_docstring[Documented: Callable[..., Any]](target: Documented) -> Documented:
    """Replace each line `$key` in the docstring of a class or a function with `ENTRIES[key]`."""
    # `python -OO` strips docstrings.
    if target.__doc__ is not None:
        target.__doc__ = PLACEHOLDER.sub(_format_entry, target.__doc__)
    return target


def _format_entry(placeholder: re.Match[str]) -> str:
    return indent(cleandoc(ENTRIES[placeholder["key"]]), placeholder["margin"])


ENTRIES = {
    # Data.
    "X": """
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The samples. It may also be a Dask array chunked by rows.
    """,
    "local_X": """
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The samples, in memory.
    """,
    "y": """
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Class labels, or real targets in regression. For multilabel data, a
            classifier takes a dense or sparse matrix of 0 and 1.
    """,
    "sample_weight": """
        sample_weight : float or array-like of shape (n_samples,), default=None
            A weight of 0 drops the row, and 3 counts it three times.
    """,
    "score_weight": """
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row in the score.
    """,
    "fit_offset": """
        offset : float or array-like of shape (n_samples,), default=None
            Added to each row's score, for two classes or regression. The model then
            needs an offset to predict and to score; 0 gives the scores without one.
    """,
    "offset": """
        offset : float or array-like of shape (n_samples,), default=None
            Added to each row's score, for two classes or regression. It is required if the
            model was fitted with one.
    """,
    "metadata": """
        **params : dict
            With metadata routing enabled: metadata for callbacks, and for a search's scorer
            and splitter.
    """,
    # The problem.
    "classifier_loss": """
        loss : str, default="auto"
            "smoothed_hinge", "squared_hinge", "hinge", or "logistic", which is also called
            "log_loss". "auto" is the smoothed hinge, unless `multi_class="auto"` chooses softmax.
    """,
    "classifier_gamma": """
        gamma : float or "auto", default="auto"
            The smoothing width of "smoothed_hinge", strictly between 0 and 1. "auto" is 0.5.
    """,
    "regressor_loss": """
        loss : str, default="auto"
            "squared_error", which is half the squared error; "smoothed_epsilon_insensitive",
            which at `epsilon=0` is Huber's loss; "squared_epsilon_insensitive"; or
            "epsilon_insensitive". "auto" is the first or, if `gamma` or `epsilon` is given, the
            second.
    """,
    "regressor_gamma": """
        gamma : float or "auto", default="auto"
            The smoothing width of Huber's loss, in the units of y. "auto" is three
            standard deviations of y, with far outliers clipped.
    """,
    "epsilon": """
        epsilon : float, default=0.0
            The error that regression ignores, in the units of y. It must be 0 with
            "squared_error".
    """,
    "multi_class": """
        multi_class : {"ovr", "joint"}, default="ovr"
            How more than two classes are fitted. "ovr" is one-vs-rest. "joint" is
            softmax with the logistic loss, and the multi-class SVM with the smoothed or the
            squared hinge. It supports neither "hinge" nor multilabel data.
    """,
    "auto_multi_class": """
        multi_class : {"auto", "ovr", "joint"}, default="auto"
            How more than two classes are fitted. "ovr" is one-vs-rest. "joint" is softmax with
            the logistic loss, and the multi-class SVM with the smoothed or the squared hinge.
            Unless a penalty is given, "auto" is softmax on up to 200 columns, and with
            `loss="logistic"` on any X but sparse text. Otherwise it is "ovr".
    """,
    "auto_standardize": """
        standardize : bool or "auto", default="auto"
            Whether to penalize as if each column were divided by its weighted standard
            deviation. Coefficients are still reported in the units of X. "auto" is True if
            the columns differ widely in scale, and no penalty is given.
    """,
    "auto_share_features": """
        share_features : bool or "auto", default="auto"
            Whether all classes or labels use the same features. The L1 term is then a group
            lasso over each feature's coefficients. Not with "hinge", the multi-class SVM
            or `bounds`. "auto" is True under a search's `max_features`, where it is supported.
    """,
    "class_weight": """
        class_weight : dict or "balanced", default=None
            Multiplies the sample weights of each class. "balanced" gives all classes the
            same total weight. Not for multilabel data.
    """,
    "fit_intercept": """
        fit_intercept : bool, default=True
            Whether to fit an intercept, which is never penalized.
    """,
    "penalty_factor": """
        penalty_factor : array-like of shape (n_features,), Series or dict, default=None
            Multiplies `beta` for each feature. 0 removes the L1 term, which keeps the
            feature in every model, but not the L2 term. A Series or a dict is matched to
            the columns by name, and columns that a dict omits get 1.
    """,
    "standardize": """
        standardize : bool, default=False
            Whether to penalize as if each column were divided by its weighted standard
            deviation. Coefficients are still reported in the units of X.
    """,
    "unpenalized": """
        unpenalized : list of column names or indices, or mask, default=None
            Up to 200 columns that have neither penalty, so that every model is adjusted
            for them. One that is a combination of earlier ones and the intercept gets a
            coefficient of 0.
    """,
    "share_features": """
        share_features : bool, default=False
            Whether all classes or labels use the same features. The L1 term is then a group
            lasso over each feature's coefficients. Not with "hinge", the multi-class SVM
            or `bounds`.
    """,
    "bounds": """
        bounds : (lower, upper), default=None
            Limits on the coefficients in the units of X, with lower <= 0 <= upper. Each side
            is None, a number, an array, or a Series or dict by column name. `(0, None)`
            forbids negative coefficients. It needs a smooth loss.
    """,
    "relax": """
        relax : bool or "auto", default="auto"
            Whether to fit the selected features again without the L1 term, which needs an
            `alpha` above 0. `beta_` is then the value that selected them. In a search, each
            fold selects and refits on its own training rows. "auto" is True under a search's
            `max_features`, where it is supported.
    """,
    # Single fits.
    "alpha": """
        alpha : float or "auto", default="auto"
            The weight of the L2 term or, with `l1_ratio`, the strength of both terms.
            Unless a penalty is given, "auto" is chosen by cross-validation. With a given
            `beta` above 0, it scales with the data.
    """,
    "beta": """
        beta : float or "auto", default="auto"
            The weight of the L1 term. "auto" is 0 with a given `alpha` above 0, and is otherwise
            chosen by cross-validation. Either `alpha` or `beta` may be 0, but not both.
    """,
    "C": """
        C : float, default=None
            The penalty in LIBLINEAR's convention, instead of `alpha` and `beta`. The strength
            is 1/(C·n), for the total weight n of the rows. Without `l1_ratio` it is all L2.
    """,
    "warm_start": """
        warm_start : bool, default=False
            Whether `fit` starts from the last `coef_`, if the features and classes are the same.
    """,
    # Grids.
    "betas": """
        betas : array-like of shape (n_betas,), default=None
            The weights of the L1 term, in any order.
    """,
    "alphas": """
        alphas : array-like of shape (n_alphas,) or (n_betas, n_alphas), default=None
            The weights of the L2 term: the same for every beta, or a row for each. At a grid
            point either alpha or beta may be 0, but not both.
    """,
    "beta_ratios": """
        beta_ratios : array-like of shape (n_betas,), default=None
            Instead of `betas`: fractions of `beta_max`, the minimum beta at which every
            coefficient is 0. They are independent of the scale of X.
    """,
    "alpha_ratios": """
        alpha_ratios : array-like of shape (n_alphas,) or (n_betas, n_alphas), default=None
            Instead of `alphas`: fractions of `alpha_max`, the scale of alpha at each beta.
    """,
    # Searches.
    "selection": """
        selection : {"best", "1se"}, default="best"
            "best" chooses the highest mean score, and "1se" the sparsest model within one
            standard error of it. The lower validation loss breaks ties.
    """,
    "max_features": """
        max_features : int, default=None
            The maximum number of features that the chosen model may use, counting any
            `unpenalized`.
    """,
    "cv_tol": """
        cv_tol : float or "auto", default="auto"
            The duality gap to which the folds' models are solved, so `cv_results_` is only
            that exact. "auto" is up to 1,000 times `tol`. The model that is kept is always
            solved to `tol`.
    """,
    "Cs": """
        Cs : int or array-like, default=None
            The grid as `LogisticRegressionCV` takes it: values of C, or how many to space
            from 1e-4 to 1e4. Not with `alphas`, `betas`, `alpha_ratios` or `beta_ratios`.
    """,
    "search_l1_ratio": """
        l1_ratio : float or array-like, default=None
            The L1 term's fraction of the strength, or several fractions to try. The strengths come
            from `Cs` or `alphas`. With neither, the search finds the strength itself.
    """,
    # The solver.
    "screening": """
        screening : {"auto", "sifs", "features", "samples", "none"}, default="auto"
            "auto" solves on a working set and checks the rest. "sifs" is the paper's safe
            screening, and "features" and "samples" are its two rules alone. "none" gives
            the solver the full problem.
    """,
    "first": """
        first : {"samples", "features"}, default="samples"
            Which of its two rules SIFS starts with.
    """,
    "solver": """
        solver : {"auto", "dual_cd"}, default="auto"
            "dual_cd" is plain dual coordinate descent, which can run out of iterations on
            badly conditioned problems. It does not support `alpha=0`, softmax, shared features,
            `bounds` or a classifier's offset.
    """,
    "tol": """
        tol : float, default=1e-6
            The duality gap at which a model has converged. In regression it is relative to the
            objective of the best constant.
    """,
    "max_iter": """
        max_iter : int, default=10000
            The maximum number of epochs and Newton steps for one model. Reaching it gives a
            `ConvergenceWarning`.
    """,
    "n_jobs": """
        n_jobs : int, default=None
            The number of threads, which does not change the result. None is the usable
            cores, limited by OMP_NUM_THREADS. -1 is all of them, and -2 all but one.
    """,
    "progress": """
        progress : bool or "auto", default="auto"
            Whether to show a progress bar. "auto" shows one on a terminal or in a notebook,
            once the work has lasted a second.
    """,
    "random_state": """
        random_state : int, RandomState, Generator or None, default=0
            Seeds the order of coordinate steps, and any shuffling of rows. None follows
            `np.random.seed`.
    """,
    "verbose": """
        verbose : int, default=0
            1 prints a line for each model on standard error, and 2 also one for each outer
            iteration of a solver.
    """,
    # LIBSVM files.
    "zero_based": """
        zero_based : bool or "auto", default="auto"
            Whether the first column has index 0. "auto" is True if an index 0 occurs anywhere.
    """,
    "n_features": """
        n_features : int, default=None
            The width of X. None infers it from the largest index.
    """,
    "dtype": """
        dtype : {np.float64, np.float32}, default=np.float64
            The type of the values of X.
    """,
    "return_base": """
        return_base : bool, default=False
            Whether to return `base` too. Read a test file with `zero_based=(base == 0)`.
    """,
    # Fitted attributes, several to an entry.
    "classifier_attributes": """
        coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
            The coefficients, in the units of X. `get_support()` gives the selected features.
        sparse_coef_ : csr_array
            A copy of the coefficients, for which no dense array is made.
        intercept_ : ndarray of shape (1,) or (n_classes,)
            The intercept of each score.
        classes_ : ndarray of shape (n_classes,)
            The sorted classes that have weight. The labels of multilabel data are numbered from 0.
        support_ : ndarray
            The indices of the support vectors: the training rows with a margin below 1.
    """,
    "regressor_attributes": """
        coef_ : ndarray of shape (n_features,)
            The coefficients, in the units of X and y. `get_support()` gives the selected
            features.
        sparse_coef_ : csr_array of shape (1, n_features)
            A copy of the coefficients, for which no dense array is made.
        intercept_ : ndarray of shape (1,)
            The intercept.
        gamma_ : float
            The smoothing width that was used.
        support_ : ndarray
            The indices of the training rows whose error exceeds `epsilon`.
    """,
    "fit_attributes": """
        alpha_, beta_ : float
            The weights of the L2 and the L1 term that were used.
        C_, l1_ratio_ : float
            The same penalties, as other libraries give them.
        standardize_ : bool
            Whether the penalties applied to standardized columns.
        dual_gap_ : float
            The duality gap, which bounds how far the objective is above its minimum. For
            one-vs-rest, or with `relax`, it is the largest.
        n_iter_ : int
            The number of epochs and Newton steps.
    """,
    "search_attributes": """
        cv_results_ : dict of columns
            A row for each grid point, as in `GridSearchCV`. `mean_n_features` is the features
            used, averaged over the folds. With `max_features`, `n_features` is the number
            used when fitted on all the rows.
        best_index_ : int
            The chosen row of `cv_results_`.
        best_score_ : float
            Its mean score over the folds, or NaN if there were too few rows for any.
        best_params_ : dict
            The arguments of a single fit at the chosen point: the penalties, and each option
            that was "auto".
        best_estimator_ : estimator
            The chosen model as a fitted single fit, with all the options of the search.
        betas_, alphas_ : ndarray of shapes (n_betas,) and (n_betas, n_alphas)
            The grid that was scored. Unless an axis is given, each point is a row of its own.
    """,
    "input_attributes": """
        n_features_in_ : int
            The number of columns seen in `fit`.
        feature_names_in_ : ndarray of shape (n_features,)
            Their names, if X was a data frame whose column names are all strings.
    """,
}
