"""The result of `svm_path`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._docstrings import expand_docstring
from .._specs import Booleans, Floats, Integers
from .._validation.frames import check_column_names
from .._validation.task import count_scores
from .._validation.vectors import as_labels, as_sample_weight, as_targets, check_offset
from .linear import predict_from_scores, squeeze_scores
from .metrics import compute_metric
from .prediction import compute_scores


class Trigger(NamedTuple):
    """One application of a screening rule ("samples" or "features"), and how many it decided."""

    rule: str
    found: int


@dataclass(frozen=True, eq=False, kw_only=True)
class PathModel:
    """One model of a path, as `SVMPath.model` returns it.

    Attributes
    ----------
    coef : csr_array of shape (1, n_features) or (n_classes, n_features)
        The coefficients. There is one row, unless there are more than two classes.
    intercept : ndarray of shape (1,) or (n_classes,)
        The intercept of each score.
    classes : ndarray or None
        The sorted labels, or None in regression.
    alpha, beta : float
        The weights of the L2 and the L1 term.
    gap : float
        The duality gap.
    feature_names : ndarray or None
        The names of the columns, if X was a data frame.
    requires_offset : bool
        Whether it was fitted with an offset, and so needs one to predict.
    """

    coef: sp.csr_array
    intercept: Floats
    classes: NDArray[Any] | None
    alpha: float
    beta: float
    gap: float
    feature_names: NDArray[Any] | None
    requires_offset: bool = False

    @expand_docstring
    def decision_function(self, X: Any, *, offset: Any = None) -> Floats:
        """Return the scores `X @ coef.T + intercept`.

        Parameters
        ----------
        $X
        $offset

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            Two classes have one score, which is positive for the larger class.
        """
        check_column_names(X, self.feature_names)
        check_offset(offset, self.requires_offset, len(self.intercept))
        return squeeze_scores(compute_scores(X, self.coef, self.intercept, offset)[0])

    @expand_docstring
    def predict(self, X: Any, *, offset: Any = None) -> NDArray[Any]:
        """Predict the class, or the value, of each row.

        Parameters
        ----------
        $X
        $offset

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        return predict_from_scores(self.decision_function(X, offset=offset), self.classes)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SVMPath:
    """The models of a grid of B betas and A alphas, for n samples, p features and K classes.

    `svm_path` and `load` return it, and its constructor is not public.

    Attributes have shape (B, A) unless stated. For one-vs-rest, counts,
    times and objectives are sums over the classes, and a gap is the largest. For multiclass data,
    the counts of features are of (class, feature) pairs, and those of samples are of (sample,
    class) pairs. The joint SVM has no pair of a sample with its own class.

    Attributes
    ----------
    betas, alphas : ndarray of shapes (B,) and (B, A)
        The grid.
    beta_max, alpha_max : float, ndarray of shape (B,)
        The units of `beta_ratios` and `alpha_ratios`.
    classes : ndarray or None
        The sorted labels, or None in regression.
    coefs : csr_array of shape (B·A, p), or (B·A, K·p) class by class
        Row `i·A + j` is the model at `betas[i]`, `alphas[i, j]`, in the units of X.
    intercepts : ndarray of shape (B, A) or (B, A, K)
        The intercept of each model and score.
    objectives, gaps, converged : ndarray
        The primal objective, the duality gap of the full problem, and whether that is within
        `tol`.
    n_nonzero : ndarray
        The number of coefficients that are not 0.
    duals : ndarray of shape (B, A, n) or (B, A, K, n), or None
        With `keep_dual`, the feasible dual θ behind each gap. It is signed in regression, and in
        the joint SVM 0 at a sample's own class. For softmax it is |indicator - probability|.
    n_screened_features, n_screened_zero, n_screened_one : ndarray
        How many features were screened with a coefficient of 0, and how many samples with θ = 0
        and θ = ±1. The paper's screening proves that of the optimum. The default is a heuristic,
        and the gap accounts for its errors.
    n_at_bound : ndarray
        The number of samples with θ = 0 or θ = ±1, screened or not.
    scaling_ratios : ndarray
        The fraction of the matrix that was screened.
    triggers : list
        `triggers[i][j]` lists the paper's rules as they ran, by class. Each has the
        `rule`, and the count that it `found`.
    n_iter, screening_seconds, solving_seconds : ndarray
        The epochs and Newton steps of each model, and its times.
    n_samples, n_weighted_samples, n_features : int
        n, the number of rows whose weight is not 0, and p.
    feature_names : ndarray or None
        The names of a frame's columns, which a frame to be scored must then have too.
    options : dict
        The arguments that define the problem, with `screening` and `tol`.
    index_base : int or None
        The index of the first column in the training file, if it was saved with one.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sifs_rs import svm_path
    >>> X, y = make_classification(200, 20, n_redundant=0, class_sep=2, random_state=0)
    >>> path = svm_path(X, y, betas=[0.3, 0.1, 0.01], alphas=[1.0, 0.01])
    >>> path.score(X, y).shape
    (3, 2)
    >>> model = path.model(1, 0)
    >>> model.beta, model.alpha
    (0.1, 1.0)
    >>> model.predict(X[:3])
    array([0, 1, 1])
    """

    betas: Floats
    alphas: Floats
    beta_max: float
    alpha_max: Floats
    classes: NDArray[Any] | None
    coefs: sp.csr_array
    intercepts: Floats
    objectives: Floats
    gaps: Floats
    converged: Booleans
    n_nonzero: Integers
    duals: Floats | None
    n_screened_features: Integers
    n_screened_zero: Integers
    n_screened_one: Integers
    n_at_bound: Integers
    triggers: list[list[list[Trigger]]]
    n_iter: Integers
    screening_seconds: Floats
    solving_seconds: Floats
    n_samples: int
    n_weighted_samples: int
    n_features: int
    options: dict[str, Any]
    feature_names: NDArray[Any] | None = None
    index_base: int | None = None

    @property
    def scaling_ratios(self) -> Floats:
        """1 - (samples kept x features kept) / (samples with weight x p), for each model."""
        n_scores = count_scores(self.classes)
        has_pairs = self.options["multi_class"] == "joint" and self.options["loss"] != "logistic"
        duals_per_sample = n_scores - 1 if has_pairs else n_scores
        n_duals = duals_per_sample * self.n_weighted_samples
        features = 1 - self.n_screened_features / (n_scores * self.n_features)
        samples = 1 - (self.n_screened_zero + self.n_screened_one) / n_duals
        return np.asarray(1 - features * samples)

    def model(self, i: int, j: int) -> PathModel:
        """Return the model at `betas[i]`, `alphas[i, j]`.

        Parameters
        ----------
        i : int
            The index of its beta.
        j : int
            The index of its alpha.

        Returns
        -------
        PathModel
            It has `coef`, `intercept`, `gap`, `decision_function` and `predict`.
        """
        row = np.arange(self.alphas.size).reshape(self.alphas.shape)[i, j]
        return PathModel(
            coef=self._reshape_by_class(self.coefs[row : row + 1]),
            intercept=np.array(self.intercepts[i, j], ndmin=1),
            classes=self.classes,
            alpha=float(self.alphas[i, j]),
            beta=float(self.betas[i]),
            gap=float(self.gaps[i, j]),
            feature_names=self.feature_names,
            requires_offset="offset" in self.options,
        )

    @expand_docstring
    def decision_function(self, X: Any, *, offset: Any = None) -> Floats:
        """Return the scores of every model.

        Parameters
        ----------
        $X
        $offset

        Returns
        -------
        ndarray of shape (n_samples, B, A) or (n_samples, B, A, K)
            Two classes have one score, which is positive for the larger class.
        """
        return self._compute_scores(X, offset)[0]

    def _compute_scores(self, X: Any, offset: Any, *vectors: Any) -> tuple[Floats, list[Any]]:
        """Return `decision_function`, and `vectors` in memory."""
        check_column_names(X, self.feature_names)
        check_offset(offset, "offset" in self.options, count_scores(self.classes))
        coefs = self._reshape_by_class(self.coefs)
        scores, computed = compute_scores(X, coefs, self.intercepts.ravel(), offset, *vectors)
        return scores.reshape(len(scores), *self.intercepts.shape), computed

    @expand_docstring
    def predict(self, X: Any, *, offset: Any = None) -> NDArray[Any]:
        """Predict with every model.

        Parameters
        ----------
        $X
        $offset

        Returns
        -------
        ndarray of shape (n_samples, B, A)
            Classes or, in regression, values.
        """
        return predict_from_scores(self.decision_function(X, offset=offset), self.classes)

    @expand_docstring
    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Floats:
        """Score the predictions of every model.

        Parameters
        ----------
        $X
        y : array-like of shape (n_samples,)
            The true classes or targets.
        $score_weight
        $offset

        Returns
        -------
        ndarray of shape (B, A)
            The accuracy or, in regression, R².
        """
        scores, (y, sample_weight) = self._compute_scores(X, offset, y, sample_weight)
        predicted = predict_from_scores(scores, self.classes)
        weights = as_sample_weight(sample_weight, len(predicted))
        if self.classes is None:
            by_model = predicted.reshape(len(predicted), -1).T
            y = as_targets(y, len(predicted))
            r_squared = [compute_metric("r2", y, values, weights) for values in by_model]
            return np.reshape(r_squared, self.alphas.shape)
        labels = as_labels(y, len(predicted))
        if isinstance(labels[0], str) != isinstance(self.classes[0], str):
            raise ValueError(
                f"y has labels such as {labels[:1].tolist()[0]!r}, but the classes are such as "
                f"{self.classes[:1].tolist()[0]!r}: text and numbers never match"
            )
        is_correct = predicted == labels[:, None, None]
        return np.asarray(np.average(is_correct, axis=0, weights=weights))

    def _reshape_by_class(self, coefs: sp.csr_array) -> sp.csr_array:
        """Return one row for each model and class."""
        n_classes = count_scores(self.classes)
        if n_classes == 1:
            return coefs
        class_indices, columns = np.divmod(coefs.indices, self.n_features)
        rows = (
            np.repeat(np.arange(coefs.shape[0]) * n_classes, np.diff(coefs.indptr)) + class_indices
        )
        offsets = np.searchsorted(rows, np.arange(coefs.shape[0] * n_classes + 1))
        shape = (len(offsets) - 1, self.n_features)
        return sp.csr_array((coefs.data, columns, offsets), shape=shape)

    def __repr__(self) -> str:
        n_betas, n_alphas = self.alphas.shape
        targets = "real targets" if self.classes is None else f"{len(self.classes)} classes"
        return (
            f"SVMPath: {n_betas} betas x {n_alphas} alphas on {self.n_samples} samples, "
            f"{self.n_features} features and {targets}\n"
            f"  non-zero weights: {self.n_nonzero.min()} to {self.n_nonzero.max()}\n"
            f"  converged: {self.converged.sum()} of {self.converged.size}, "
            f"worst gap {self.gaps.max():.1e}\n"
            f"  screened: {self.scaling_ratios.mean():.1%} of the matrix on average"
        )
