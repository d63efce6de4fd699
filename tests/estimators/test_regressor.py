"""`SparseSVR` and `SparseSVRCV`."""

import numpy as np
import pytest
from sifs_rs import SparseSVC, SparseSVR, SparseSVRCV, load, save
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold

from helpers.loss_oracle import make_loss_case
from helpers.model_files import save_and_load

pytestmark = pytest.mark.filterwarnings("ignore:The best score lies on the edge")

each_regressor = pytest.mark.parametrize("estimator", [SparseSVR, SparseSVRCV])


def test_model_matches_cvxpy():
    case = make_loss_case("svr", 0, weighted=True)
    model = SparseSVR(0.05, 0.03, gamma=case.gamma, epsilon=case.epsilon)
    model.fit(case.X, case.y, case.sample_weight)
    objective = case.compute_primal(model.coef_[:, None], model.intercept_, 0.05, 0.03)
    assert objective == pytest.approx(case.solve(0.05, 0.03), abs=1e-9)
    is_outside = abs(case.y - model.predict(case.X)) > case.epsilon
    np.testing.assert_array_equal(model.support_, np.flatnonzero(is_outside * case.sample_weight))


@each_regressor
@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_defaults_are_accurate_at_any_scale(estimator, scale):
    case, train, test = make_loss_case("huber", 1, n=2200, p=9), slice(200), slice(200, None)
    X, y = (case.X + 5) * np.geomspace(1e-4, 1e4, 9), scale * (case.y + 100)
    model, reference = (
        estimator().fit(X[train], y[train]),
        LinearRegression().fit(case.X[train], y[train]),
    )
    assert model.score(X[test], y[test]) > reference.score(case.X[test], y[test]) - 0.01
    X, y = X[train], y[train]
    refitted = SparseSVR(model.alpha_, model.beta_, standardize=model.standardize_).fit(X, y)
    np.testing.assert_allclose(refitted.coef_, model.coef_, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:The model is no better")
def test_huber_loss_is_robust_to_outlier():
    case = make_loss_case("huber", 1, n=200, p=9)
    with_outlier = np.append(1e6, case.y[1:])
    clean, contaminated = (
        SparseSVR(loss="smoothed_epsilon_insensitive").fit(case.X, y).score(case.X, case.y)
        for y in (case.y, with_outlier)
    )
    assert contaminated > clean - 0.02


def test_zero_penalty_keeps_auto_standardization():
    case = make_loss_case("huber", 1)
    models = (SparseSVR(alpha=0), SparseSVR(beta=0), SparseSVRCV(alphas=[0]), SparseSVR(beta=0.1))
    assert [
        m.fit(case.X * np.geomspace(1, 1e3, case.X.shape[1]), case.y).standardize_ for m in models
    ] == [True, True, True, False]


@pytest.mark.parametrize(
    "scoring",
    [
        None,
        "neg_mean_absolute_error",
        "neg_mean_squared_error",
        "neg_root_mean_squared_error",
        "explained_variance",
    ],
)
def test_scores_match_grid_search(scoring):
    case, grid = make_loss_case("svr", 2), {"alpha": [1.0, 0.01, 0], "beta": [0.2]}
    shared, search_options = (
        {"gamma": 0.5, "epsilon": 0.2, "tol": 1e-12},
        {"cv": KFold(3), "scoring": scoring},
    )
    search = SparseSVRCV(alphas=grid["alpha"], betas=grid["beta"], **shared, **search_options).fit(
        case.X, case.y
    )
    reference = GridSearchCV(SparseSVR(**shared), grid, **search_options).fit(case.X, case.y)
    actual, expected = (model.cv_results_["mean_test_score"] for model in (search, reference))
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


@each_regressor
def test_regressor_survives_save_and_load(estimator):
    case = make_loss_case("huber", 3)
    model = estimator().fit(case.X, case.y)
    loaded = save_and_load(model)
    assert vars(loaded).keys() == vars(model).keys()
    assert loaded.predict(case.X).tobytes() == model.predict(case.X).tobytes()


def test_loss_of_other_task_raises():
    case = make_loss_case("smoothed_hinge", 0)
    for model in (SparseSVR(loss="squared_hinge"), SparseSVC(loss="squared_error")):
        with pytest.raises(ValueError, match="loss must be one of"):
            model.fit(case.X, case.y)


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
def test_best_params_reproduce_selected_model():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 6))
    X, y = X * np.geomspace(1e-3, 1e3, 6), X.sum(axis=1) + rng.standard_normal(80)
    search = SparseSVRCV().fit(X, y)
    refitted = SparseSVR(**search.cv_results_["params"][search.best_index_]).fit(X, y)
    np.testing.assert_allclose(refitted.coef_, search.coef_, rtol=1e-6)


@pytest.mark.parametrize("loss", ["smoothed_epsilon_insensitive", "epsilon_insensitive"])
@pytest.mark.parametrize("outlier", [1e6, 1e9, 1e12])
def test_target_outlier_does_not_stop_large_fit_early(loss, outlier):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5000, 30))
    y = X[:, 0] - X[:, 1] + 0.5 * rng.standard_normal(5000)
    clean = SparseSVR(beta=1e-3, loss=loss).fit(X, y)
    y[3] = outlier
    np.testing.assert_allclose(
        SparseSVR(beta=1e-3, loss=loss).fit(X, y).coef_, clean.coef_, atol=0.005
    )


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:.*constant")
@pytest.mark.parametrize("loss", ["smoothed_epsilon_insensitive", "epsilon_insensitive"])
def test_fit_converges_when_only_outliers_exceed_epsilon(loss):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((300, 5)), 1e-3 * rng.standard_normal(300)
    y[X[:, 0] > 1.8] += 5
    gamma = {"gamma": 0.1} if loss.startswith("smoothed") else {}
    model = SparseSVR(1e-3, 1e-3, loss=loss, epsilon=0.1, **gamma).fit(X, y)
    assert model.n_iter_ < 1000
    assert model.dual_gap_ < 1e-6


@pytest.mark.parametrize("loss", ["epsilon_insensitive", "squared_epsilon_insensitive"])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_epsilon_insensitive_searches_fit_and_save(loss, scale, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 40))
    y = scale * (X[:, :4].sum(axis=1) + 0.5 * rng.standard_normal(3000))
    search = SparseSVRCV(loss=loss, epsilon=0.1 * scale).fit(X, y)
    assert search.best_score_ > 0.93
    save(search, tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict(X), search.predict(X))
    assert SparseSVR(loss=loss).fit(X, y).score(X, y) > 0.93
