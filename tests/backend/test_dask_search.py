"""A search on Dask has the folds, scores and warnings of a local search."""

import dask.array as da
import numpy as np
import pytest
from sifs_rs import SparseSVCCV, SparseSVR, SparseSVRCV
from sklearn.metrics import get_scorer, get_scorer_names

from helpers.cv_results import get_split_scores
from helpers.data_profiles import make_high_variance_noise, sample_profile

pytestmark = pytest.mark.usefixtures("thread_client")


POINT = {"alphas": [0.05], "betas": [0.01], "cv_tol": 1e-12}
RNG = np.random.default_rng(0)
X = RNG.standard_normal((300, 6))
SIGNAL = X[:, 0] - X[:, 1] + 0.8 * RNG.standard_normal(300)


def to_dask(X, sizes=(40, 7, 253)):
    return da.from_array(X, (sizes, -1))


@pytest.mark.parametrize("y", [SIGNAL, SIGNAL > 0, np.digitize(SIGNAL, [-2, 0.5])])
@pytest.mark.parametrize("weights", [None, np.arange(300) % 4])
def test_auto_folds_match_local_folds(y, weights):
    search = (SparseSVRCV if y.dtype == float else SparseSVCCV)(random_state=3, **POINT)
    expected = get_split_scores(search.fit(X, y, weights))
    actual = get_split_scores(search.fit(to_dask(X), y, weights))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:The model (is no better|has found)")
def test_named_label_scorers_match_local_search():
    def uses_predicted_labels(name):
        scorer = repr(get_scorer(name))
        is_regression = name.startswith(("neg_m", "neg_root", "d2_abs", "r2", "explained"))
        return "'predict')" in scorer.replace(", average", ")") and not is_regression

    names = [
        n for n in get_scorer_names() if uses_predicted_labels(n) and not n.endswith("_samples")
    ]
    assert {"adjusted_rand_score", "positive_likelihood_ratio", "f1"} <= set(names)
    y = 1 * (SIGNAL > 0)
    for name in [n for n in names if not n.endswith(("_micro", "_weighted", "_macro"))]:
        search = SparseSVCCV(scoring=name, **POINT)
        expected = search.fit(X, y).best_score_
        assert search.fit(to_dask(X), y).best_score_ == pytest.approx(expected), name


def test_scorer_without_sample_weight_warns():
    search = SparseSVCCV(scoring="adjusted_rand_score", **POINT)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        search.fit(to_dask(X), SIGNAL > 0, 1 + np.arange(300) % 2)


def test_low_variance_signal_is_found():
    X, score = sample_profile(make_high_variance_noise, 0, 2000, 0.3)
    search = SparseSVCCV(betas=[0]).fit(to_dask(X[:600], (300, 300)), score[:600] > 0)
    assert search.score(X[600:], score[600:] > 0) > 0.84


def test_sorted_targets_warn_only_with_unshuffled_folds():
    order = np.argsort(SIGNAL)
    assert SparseSVRCV(**POINT).fit(to_dask(X[order]), SIGNAL[order]).best_score_ > 0.6
    with pytest.warns(UserWarning, match="sorted by their target"):
        SparseSVRCV(cv=5, **POINT).fit(to_dask(X[order]), SIGNAL[order])


def test_default_regressor_is_unbiased():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((8000, 3))
    y = (rng.random(8000) < 0.105) * rng.lognormal(5 + 0.8 * X[:, 0], 0.4)
    model = SparseSVR().fit(to_dask(X, (4000, 4000)), y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.01)
