"""Check random estimator fits: `PYTHONPATH=tests python -m soak.estimators FIRST_SEED COUNT`.

A seed determines a data profile, a target type, a loss and options. NumPy checks every model's gap,
a search is compared with exactly solved folds, and the fit is repeated after a transformation under
which it must be invariant.
"""

import sys
import time
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV, svm_path
from sifs_rs._losses import NOT_SMOOTH
from sklearn.base import clone, is_regressor
from sklearn.exceptions import ConvergenceWarning

from helpers.clusters import start_thread_cluster
from helpers.data_profiles import DATA_PROFILES, sample_profile
from helpers.loss_oracle import LossCase
from helpers.smooth_oracle import SmoothCase
from soak.runner import parse_seeds

TARGET_TYPES = ["binary", "binary", "rare", "classes", "joint", "labels", "real", "real", "precise"]


class NotConvergedError(Exception):
    """A fit raised `ConvergenceWarning`, which the soak counts as a failure."""


@dataclass(frozen=True)
class FitCall:
    name: str
    model: Any
    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None = None

    @property
    def is_search(self):
        return hasattr(self.model, "cv")

    @property
    def is_regression(self):
        return is_regressor(self.model)

    @property
    def dense_X(self):
        return self.X.toarray() if sp.issparse(self.X) else self.X

    def fit(self, **options):
        """Return the fitted model. Advisory warnings are expected on such data, and ignored."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = clone(self.model).set_params(**options)
            model.fit(self.X, self.y, self.weights, offset=self.offset)
        for warning in caught:
            assert warning.category is not RuntimeWarning, warning.message
            if warning.category is ConvergenceWarning and not options:
                raise NotConvergedError(warning.message)
        return model


def make_targets(target, score, rng):
    if target in ("real", "precise"):
        return (score + rng.choice([0, 50])) * 10 ** rng.uniform(-3, 3)
    if target in ("classes", "joint"):
        # A third class that is noise, so that no class lies between two others.
        return np.where(rng.random(len(score)) < 0.15, 2, score > 0)
    if target == "labels":
        return 1 * np.column_stack([score > 0, score > 1, score < -1.3])
    return 1 * (score > np.quantile(score, 0.93 if target == "rare" else 0.5))


def make_basic_call(seed):
    rng = np.random.default_rng(seed)
    profile, target, n = (
        DATA_PROFILES[seed % len(DATA_PROFILES)],
        rng.choice(TARGET_TYPES),
        int(rng.choice([300, 700])),
    )
    X, score = sample_profile(
        profile, seed, n, 1e-3 if target == "precise" else rng.choice([0.2, 0.6])
    )
    y = make_targets(target, score, rng)
    is_regression = y.dtype == float
    losses = ["smoothed_hinge", "squared_hinge"]
    if is_regression:
        losses = [
            "smoothed_epsilon_insensitive",
            "squared_epsilon_insensitive",
            "epsilon_insensitive",
        ]
    elif target != "joint":
        losses += ["hinge", "logistic"]
    options = {"loss": str(losses[0] if rng.random() < 0.3 else rng.choice(losses)), "n_jobs": 1}
    if target == "joint":
        options["multi_class"] = "joint"
    elif rng.random() < 0.15:
        options["unpenalized"] = [0, X.shape[1] - 1]
    if rng.random() < 0.4:
        options["standardize"] = bool(rng.random() < 0.6)
    if rng.random() < 0.1:
        options["fit_intercept"] = False
    if rng.random() < 0.1:
        options["penalty_factor"] = rng.uniform(0.3, 3, X.shape[1])
    if target in ("rare", "classes") and rng.random() < 0.3:
        options["class_weight"] = "balanced"

    is_search, choice = rng.random() < 0.6, rng.random()
    if is_search:
        options["random_state"] = seed
        if is_regression:
            options["scoring"] = "neg_root_mean_squared_error"
        elif target == "rare":
            options["scoring"] = rng.choice([None, "f1", "roc_auc"])
        if choice < 0.2:
            options["alphas" if choice < 0.1 and options["loss"] not in NOT_SMOOTH else "betas"] = [
                0
            ]
    elif choice < 0.4:
        options["alpha" if choice < 0.2 else "beta"] = 0
    estimators = (SparseSVR, SparseSVRCV) if is_regression else (SparseSVC, SparseSVCCV)
    if rng.random() < 0.2:
        order = np.argsort(score)
        X, y = X[order], y[order]
    weights = rng.lognormal(0, 0.5, n) * (rng.random(n) < 0.95) if rng.random() < 0.3 else None
    name = f"{profile.__name__} {target} {X.shape}"
    return FitCall(name, estimators[is_search](**options), X, y, weights)


def with_default_options(call, rng):
    """Set loss and standardize to "auto", and maybe duplicate rows or set max_features."""
    model = call.model.set_params(loss="auto", standardize="auto")
    if not call.is_regression:
        model.set_params(multi_class="auto")
    if call.is_search and model.betas is None and rng.random() < 0.4:
        model.set_params(max_features=int(rng.integers(3, 12)))
    if rng.random() < 0.3:
        rows = np.append(np.arange(len(call.y)), rng.integers(len(call.y), size=100))
        weights = None if call.weights is None else call.weights[rows]
        return replace(call, X=call.X[rows], y=call.y[rows], weights=weights)
    return call


def make_call(seed):
    """Return a basic call, one with default options, or one with further options."""
    call, rng = make_basic_call(seed), np.random.default_rng([seed, 2])
    model = call.model
    if seed % 5 == 4:
        return with_default_options(call, rng)
    if seed % 2 == 0 or model.loss in NOT_SMOOTH:
        return call
    has_many_outputs = not call.is_regression and (call.y.ndim == 2 or call.y.max() > 1)
    penalties = (model.get_params().get(name) for name in ("alpha", "beta", "alphas", "betas"))
    has_default_penalties = all(value in (None, "auto") for value in penalties)
    if (
        has_many_outputs
        and call.y.ndim == 1
        and (model.multi_class == "joint" or rng.random() < 0.5)
    ):
        model.set_params(loss="logistic", multi_class="joint")
    if call.is_regression and rng.random() < 0.4:
        model.set_params(loss="squared_error")
    if has_many_outputs and rng.random() < 0.5:
        model.set_params(share_features=True)
    elif not model.unpenalized and rng.random() < 0.4:
        model.set_params(bounds=(np.where(rng.random(call.X.shape[1]) < 0.5, 0, -np.inf), None))
    if has_default_penalties and (choice := rng.random()) < 0.4:
        ratio = {"l1_ratio": float(rng.choice([0, 0.5, 1]))} if call.is_search else {}
        model.set_params(**({"relax": True} if choice < 0.2 else ratio))
    if not has_many_outputs and rng.random() < 0.4:
        scale = 0.3 * call.y.std() if call.is_regression else 1
        return replace(call, offset=rng.normal(0, scale, len(call.y)))
    return call


def is_relaxed(model):
    return "relax" in model._fitted_options


def needs_smooth_case(call, model):
    fitted = model._fitted_options
    is_softmax = (fitted["loss"], fitted["multi_class"]) == ("logistic", "joint")
    is_adjusted = model.bounds is not None or call.offset is not None
    return (
        is_softmax or is_adjusted or "share_features" in fitted or fitted["loss"] == "squared_error"
    )


def iterate_cases(call, model):
    """Yield the oracle case of each subproblem, with its coefficients and intercepts."""
    weights = np.ones(len(call.y)) if call.weights is None else call.weights
    if getattr(model, "class_weight", None):
        weights = weights / np.bincount(call.y, weights)[call.y]
    X, fractions, fitted = call.dense_X, weights / weights.sum(), model._fitted_options
    # Centring changes only the intercept, and avoids cancellation for large column means.
    centers, std_devs = fractions @ X, np.ones(X.shape[1])
    if fitted["standardize"]:
        std_devs = np.sqrt(fractions @ (X - centers) ** 2)
        std_devs[np.ptp(X[weights > 0], axis=0) == 0] = 1
    centers = centers * model.fit_intercept
    names = "loss", "gamma", "epsilon", "multi_class", "fit_intercept"
    options = {name: fitted[name] for name in names} | {
        "sample_weight": weights,
        "penalty_factor": model.penalty_factor,
        "unpenalized": tuple(model.unpenalized or ()),
        "slack": 1e-11,
    }
    coefs = np.atleast_2d(model.coef_)
    X, W, b = (X - centers) / std_devs, (coefs * std_devs).T, model.intercept_ + coefs @ centers
    if is_relaxed(model):
        # The gap is that of the ridge problem on the selected features.
        used = np.union1d(model.get_support(indices=True), options["unpenalized"]).astype(int)
        if len(used) == len(options["unpenalized"]):
            return
        X, W = X[:, used], W[used]
        unpenalized = np.flatnonzero(np.isin(used, options["unpenalized"]))
        options |= {"penalty_factor": None, "unpenalized": tuple(unpenalized.tolist())}
    if needs_smooth_case(call, model):
        del options["epsilon"], options["slack"]
        lower = (
            None if model.bounds is None else model.bounds[0][used if is_relaxed(model) else ...]
        )
        options |= {"offset": call.offset, "bounds": (lower, None)}
        is_shared = "share_features" in fitted
        if len(b) == 1 or is_shared or fitted["multi_class"] == "joint":
            yield SmoothCase(X, call.y, share_features=is_shared, **options), W, b
        else:
            is_member = call.y > 0 if call.y.ndim == 2 else call.y[:, None] == model.classes_
            yield from (
                (SmoothCase(X, 1 * y, **options), W[:, [k]], b[k])
                for k, y in enumerate(is_member.T)
            )
        return
    if call.is_regression or fitted["multi_class"] == "joint":
        yield LossCase(X, call.y, **options), W, b
        return
    is_member = call.y > 0 if call.y.ndim == 2 else call.y[:, None] == model.classes_[-len(b) :]
    for k, column in enumerate(is_member.T):
        yield LossCase(X, 2.0 * column - 1, **options), W[:, [k]], b[k]


def check_gap(call, model):
    """Assert that no objective exceeds the optimum by more than `dual_gap_`.

    The optimum is at most the objective of a second solve, and at least that solve's dual
    objective, whose feasibility NumPy checks.
    """
    assert np.isfinite([*model.coef_.ravel(), *model.intercept_, model.dual_gap_]).all(), "finite"
    point = model.alpha_, 0 if is_relaxed(model) else model.beta_
    for case, W, b in iterate_cases(call, model):
        objective = case.compute_primal(W, b, *point)
        if case.y.ndim == 2:
            # svm_path rejects multilabel targets, so compare with a second fit, without duals.
            exact = SparseSVC(*point, tol=1e-9, max_iter=1000, n_jobs=1)
            shared = {k: v for k, v in case.options.items() if k not in ("offset", "sample_weight")}
            other = FitCall("", exact, case.X, case.y, case.sample_weight).fit(**shared)
            assert (
                objective
                <= case.compute_primal(other.coef_.T, other.intercept_, *point)
                + model.dual_gap_
                + 1e-9
            ), "gap"
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            grid = {"alphas": [model.alpha_], "betas": [point[1]], "max_iter": 1000}
            path = svm_path(
                case.X, case.y, keep_dual=True, tol=1e-8, n_jobs=1, **grid, **case.options
            )
        upper, lower = case.compute_objectives(path).ravel()
        rounding = 1e-9 * case.compute_primal(0 * W, 0 * b, *point)
        assert lower - rounding <= objective <= upper + model.dual_gap_ + rounding, "gap"


def score_to_error(call, score):
    """Return a score as an error, which is 0 for a perfect model."""
    is_log_loss = call.model.loss == "logistic" and call.model.scoring is None
    return -score if call.is_regression or is_log_loss else 1 - score


def get_standard_error(search):
    return search.cv_results_["sem_test_score"][search.best_index_]


def check_best_score(call, search):
    point = {
        "alphas": [search.alpha_],
        "betas": [search.beta_],
        "cv_tol": 1e-11,
        "max_iter": 2000,
        "l1_ratio": None,
        "max_features": None,
    }
    resolved = {k: v for k, v in search.best_params_.items() if k not in ("alpha", "beta")}
    if call.model.scoring is None and call.model.loss == "auto" and not call.is_regression:
        point["scoring"] = None if resolved["loss"] != "logistic" else "accuracy"
        if search.class_weight and point["scoring"]:
            point["scoring"] = "balanced_accuracy"
    exact = call.fit(**resolved, **point)
    # Rows very close to the decision boundary may be classified either way at any tolerance.
    tolerance = 0.02 * score_to_error(call, exact.best_score_) + 0.5 * get_standard_error(exact)
    tolerance += 0 if call.is_regression else 2 / len(call.y)
    scores = search.best_score_, exact.best_score_
    assert abs(scores[0] - scores[1]) <= tolerance, f"best_score_ {scores}"


def check_against_wide_grid(call, search):
    """Assert that a wide grid beats the search by no more than selection noise explains."""
    grid = {"beta_ratios": [0.2, 0.02, 1e-3, 0], "alpha_ratios": np.geomspace(1, 1e-14, 12)}
    if search.alphas is not None:
        grid = {"beta_ratios": np.geomspace(0.5, 1e-9, 12)}
    elif search.betas is not None:
        del grid["beta_ratios"]
    if search.l1_ratio is not None:
        grid = {"alphas": (search.alphas_[0, 0] + search.betas_[0]) * np.geomspace(1, 1e-12, 16)}
    cv_tol = 1e-9 if call.is_regression else 1e-6
    standardize = search._fitted_options["standardize"]
    wide_search = call.fit(cv_tol=cv_tol, max_iter=100, standardize=standardize, **grid)
    error, best = (score_to_error(call, model.best_score_) for model in (search, wide_search))
    tolerance = 0.1 * best + 2.5 * np.hypot(
        get_standard_error(search), get_standard_error(wide_search)
    )
    tolerance += 0 if call.is_regression else 2 / len(call.y)
    assert error <= best + tolerance, f"regret {error:.4g} against {best:.4g}"


def scale_weights(call, rng):
    weights = np.ones(len(call.y)) if call.weights is None else call.weights
    return replace(call, weights=weights * 10 ** rng.uniform(-8, 8))


def rename_labels(call, rng):
    # Bounds and offsets refer to the larger label, so they depend on the label order.
    if call.model.bounds is not None or call.offset is not None:
        return None
    if call.is_regression or call.y.ndim == 2 or getattr(call.model, "scoring", None) == "f1":
        return None
    return replace(call, y=np.array(["z", "m", "a"])[call.y])


def rescale_columns(call, rng):
    model = call.model
    if model.standardize is not True:
        return None
    scales = 10 ** rng.uniform(-3, 3, call.X.shape[1])
    return replace(call, X=call.X @ sp.diags_array(scales))


def convert_storage(call, rng):
    return replace(call, X=call.dense_X if sp.issparse(call.X) else sp.csc_array(call.X))


def shuffle_rows(call, rng):
    order = rng.permutation(len(call.y))
    weights = None if call.weights is None else call.weights[order]
    offset = None if call.offset is None else call.offset[order]
    return replace(call, X=call.X[order], y=call.y[order], weights=weights, offset=offset)


def compute_training_error(call, model):
    return 1 - model.score(call.X, call.y, call.weights, offset=call.offset)


def check_invariance(call, model, transform, rng):
    if (transformed := transform(call, rng)) is None:
        return
    other = transformed.fit()
    if call.is_search:
        # Shuffling changes the folds, which may select another grid point.
        sem_count = 4 if transform is shuffle_rows else 1
        check_same_score(call, model, other, sem_count, transform.__name__)
        return
    # A default single fit is a search too, and may favour another of two nearly equal points.
    losses = [compute_training_error(*pair) for pair in ((call, model), (transformed, other))]
    penalties = [(fitted.alpha_, fitted.beta_) for fitted in (model, other)]
    is_same = np.allclose(*penalties, rtol=1e-4, atol=0) or abs(losses[0] - losses[1]) < 0.05
    assert is_same, f"{transform.__name__}: {penalties}"
    check_gap(encode_call_labels(transformed), encode_model_classes(other))


def check_same_score(call, search, other, sem_count, label):
    tolerance = sem_count * np.hypot(get_standard_error(search), get_standard_error(other))
    tolerance += 0.05 * score_to_error(call, search.best_score_) + 2 / len(call.y) * (
        not call.is_regression
    )
    scores = search.best_score_, other.best_score_
    assert abs(scores[0] - scores[1]) <= tolerance, f"{label}: {scores}"


def encode_call_labels(call):
    is_text = call.y.dtype.kind == "U"
    return replace(call, y=np.unique(call.y, return_inverse=True)[1]) if is_text else call


def encode_model_classes(model):
    if hasattr(model, "classes_"):
        model.classes_ = np.arange(len(model.classes_))
    return model


def is_supported_on_dask(call):
    model = call.model
    is_joint_svm = getattr(model, "multi_class", "ovr") == "joint" and model.loss != "logistic"
    has_supported_options = not model.unpenalized and not is_joint_svm
    return has_supported_options and model.loss not in NOT_SMOOTH and call.y.ndim == 1


def check_dask_fit(call, model, rng):
    """Assert that a Dask fit with random chunk sizes matches the local fit."""
    import dask.array as da

    boundaries = np.sort(rng.choice(np.arange(1, len(call.y)), rng.integers(1, 5), replace=False))
    chunks = tuple(np.diff([0, *boundaries, len(call.y)]).tolist())
    X = da.from_array(call.dense_X, (chunks, -1))
    remote = replace(call, X=X, y=da.from_array(call.y, (chunks,))).fit()
    check_gap(call, remote)
    if call.is_search:
        check_same_score(call, model, remote, 1, "blocks")
    else:
        errors = [compute_training_error(call, fitted) for fitted in (model, remote)]
        assert abs(errors[0] - errors[1]) < 0.05, f"blocks: {errors}"


TRANSFORMS = [scale_weights, rename_labels, rescale_columns, convert_storage, shuffle_rows]


def check_seed(seed, on_dask=False):
    """Run every check on a seed's call. `on_dask` needs a running Dask client."""
    call, rng = make_call(seed), np.random.default_rng([seed, 1])
    model = call.fit()
    check_gap(call, model)
    assert model.get_support().sum() <= (getattr(model, "max_features", None) or np.inf), "limit"
    if on_dask and is_supported_on_dask(call):
        check_dask_fit(call, model, rng)
    check_invariance(call, model, TRANSFORMS[rng.integers(len(TRANSFORMS))], rng)
    if call.is_search:
        check_best_score(call, model)
        if rng.random() < 0.4 and model.max_features is None:
            check_against_wide_grid(call, model)


if __name__ == "__main__":
    seeds, failed = parse_seeds(), []
    with start_thread_cluster():
        for seed in seeds:
            start = time.process_time()
            try:
                check_seed(seed, on_dask=seed % 11 == 0)
            except Exception as error:
                failed.append(seed)
                print(seed, repr(error)[:150], make_call(seed).name, flush=True)
            if (seconds := time.process_time() - start) > 20:
                print(seed, f"took {seconds:.0f} s", make_call(seed).name, flush=True)
    print(f"{len(seeds)} calls: {len(failed)} failed {failed}")
    sys.exit(bool(failed))
