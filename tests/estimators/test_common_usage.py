"""Edge cases of refitting, weights and folds that scikit-learn workflows produce."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV
from sklearn import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import hinge_loss, make_scorer, top_k_accuracy_score

from helpers.allocations import trace_peak_bytes
from helpers.datasets import make_sparse_text
from helpers.hinge_oracle import make_hinge_case
from helpers.model_files import save_and_load

pytestmark = pytest.mark.filterwarnings(
    "ignore:The best score lies on the edge", "ignore:The model is no better"
)

CASE = make_hinge_case(0, n=120, p=4, density=1)
X, Y = CASE.X, CASE.y
FRAME = pd.DataFrame(X, columns=list("abcd"))
GRID = {"beta_ratios": [0.1], "alpha_ratios": [0.1, 0.01]}


@pytest.mark.parametrize("estimator", [SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV])
@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_failed_refit_keeps_previous_model(estimator, failure, monkeypatch):
    model, unfitted = estimator().fit(FRAME, Y), estimator()
    before = dict(vars(model))

    def raise_failure(*_):
        raise failure

    monkeypatch.setattr("sifs_rs._model.fitted.FittedModel._set_support", raise_failure)
    for instance in (model, unfitted):
        with pytest.raises(failure):
            instance.fit(FRAME[list("dcb")], -Y)
    assert vars(model).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(model).items())
    assert vars(unfitted).keys() == vars(estimator()).keys()


@pytest.mark.parametrize("estimator", [SparseSVCCV, SparseSVRCV])
def test_three_groups_give_three_folds(estimator):
    results = estimator(**GRID).fit(X, Y, groups=np.arange(120) % 3).cv_results_
    assert sum(name.startswith("split") for name in results) == 3


@pytest.mark.parametrize("estimator", [SparseSVCCV, SparseSVRCV])
@pytest.mark.parametrize("dropped", [60, 100])
def test_zero_weight_rows_do_not_change_folds(estimator, dropped):
    weighted = estimator(**GRID).fit(X, Y, np.arange(120) >= dropped).cv_results_
    subset = estimator(**GRID).fit(X[dropped:], Y[dropped:]).cv_results_
    for k in range(5):
        np.testing.assert_allclose(weighted[f"split{k}_test_score"], subset[f"split{k}_test_score"])


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("n_classes", [3, 4])
def test_class_with_one_row_has_score_column(n_classes):
    y = 1 + X[:, : n_classes - 1].argmax(axis=1)
    y[0] = 0

    def compute_score(model, X, y):
        scores = model.decision_function(X)
        assert scores.shape == (len(y), n_classes)
        np.testing.assert_array_equal(scores.argmax(axis=1), model.predict(X))
        return np.mean(scores.argmax(axis=1) == y)

    expected = SparseSVCCV(multi_class="ovr", **GRID).fit(X, y).best_score_
    top_one = make_scorer(top_k_accuracy_score, response_method="decision_function", k=1)
    for scoring in (compute_score, top_one):
        assert SparseSVCCV(scoring=scoring, multi_class="ovr", **GRID).fit(
            X, y
        ).best_score_ == pytest.approx(expected)
    hinge = make_scorer(hinge_loss, response_method="decision_function", greater_is_better=False)
    assert -1 < SparseSVCCV(scoring=hinge, multi_class="ovr", **GRID).fit(X, y).best_score_ < 0


def test_splitter_receives_frame_index():
    class ByYear:
        def split(self, X, y, groups):
            assert y.index.equals(X.index)
            yield np.flatnonzero(X.index < 2090), np.flatnonzero(X.index >= 2090)

        def get_n_splits(self, *_):
            return 1

    index = pd.RangeIndex(2000, 2120)
    model = SparseSVCCV(cv=ByYear(), **GRID).fit(
        pd.DataFrame(X, index=index), pd.Series(Y, index=index)
    )
    split = [(np.arange(90), np.arange(90, 120))]
    assert model.best_score_ == SparseSVCCV(cv=split, **GRID).fit(X, Y).best_score_


def test_random_state_none_uses_global_seed():
    data = make_sparse_text(0, 3000, 2000, 30)

    def fit_with_seed(seed):
        np.random.seed(seed)  # noqa: NPY002
        return SparseSVC(random_state=None, solver="dual_cd").fit(*data).coef_.tobytes()

    assert fit_with_seed(0) == fit_with_seed(0) != fit_with_seed(1)


@pytest.mark.parametrize("estimator", [SparseSVC, SparseSVCCV, SparseSVR])
@pytest.mark.parametrize("weight", [2.0, 3, np.float32(0.5)])
def test_scalar_sample_weight_is_broadcast(estimator, weight):
    np.testing.assert_allclose(estimator().fit(X, Y, weight).coef_, estimator().fit(X, Y).coef_)


@pytest.mark.parametrize("estimator", [SparseSVC, SparseSVCCV])
@pytest.mark.parametrize("y", [Y, X[:, :3].argmax(axis=1)])
def test_weights_with_one_class_give_constant_model(estimator, y):
    for label in np.unique(y):
        with pytest.warns(UserWarning, match="only one class.*constant"):
            model = estimator().fit(X, y, y == label)
        assert (save_and_load(model).predict(X) == label).all()
        np.testing.assert_array_equal(model.classes_, np.unique(y))


def test_bagging_handles_bootstrap_without_rare_class():
    y = X[:, 0] == X[:, 0].max()
    with pytest.warns(UserWarning, match="only one class"):
        ensemble = BaggingClassifier(SparseSVC(), random_state=0).fit(X, y)
    assert ensemble.score(X, y) > 0.95


@pytest.mark.parametrize(
    "search",
    [
        SparseSVCCV(class_weight="balanced", standardize=True, loss="squared_hinge"),
        SparseSVRCV(epsilon=0.1, fit_intercept=False, penalty_factor={"a": 3}),
    ],
)
def test_best_estimator_refits_same_model(search):
    with pytest.raises(NotFittedError):
        _ = search.best_estimator_
    data = FRAME * [1, 10, 100, 0.01]
    for fitted in (search.fit(data, Y), save_and_load(search)):
        best = fitted.best_estimator_
        assert type(best).__name__ + "CV" == type(search).__name__
        assert fitted.best_params_ == fitted.cv_results_["params"][fitted.best_index_]
        np.testing.assert_array_equal(save_and_load(best).predict(data), search.predict(data))
        np.testing.assert_allclose(clone(best).fit(data, Y).coef_, search.coef_, rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_prediction_memory_is_independent_of_feature_count(n_classes):
    y = X[:, :n_classes].argmax(axis=1)
    wide = sp.hstack([sp.csr_array((120, 2**20)), sp.csr_array(X)], format="csr")
    model, row = SparseSVC().fit(wide, y), wide[[3]]
    model.coef_[:, ::2] += 0.25
    scores, peak = trace_peak_bytes(lambda: model.decision_function(row))
    assert peak < 2**17
    np.testing.assert_allclose(scores.ravel(), model.coef_[:, -4:] @ X[3] + model.intercept_)
