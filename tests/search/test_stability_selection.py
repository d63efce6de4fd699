"""`StabilitySelector`."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from sifs_rs import SparseSVC, SparseSVCCV, SparseSVR, StabilitySelector
from sklearn.pipeline import make_pipeline

from helpers.datasets import make_separable_classes


def make_sparse_signal(seed, n=160, p=400, effect=1.0):
    """Return X, and binary labels that depend on its first five columns."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    return X, effect * X[:, :5].sum(axis=1) + rng.standard_normal(n) > 0


@pytest.mark.parametrize("effect", [0, 1])
def test_false_selection_bound_holds(effect):
    false_counts, true_counts = [], []
    for seed in range(20):
        selector = StabilitySelector(10, 40, random_state=seed).fit(
            *make_sparse_signal(seed, effect=effect)
        )
        selected = selector.get_support()
        false_counts.append(selected[5 * effect :].sum())
        true_counts.append(selected[:5].sum())
        assert 8.5 < selector.frequencies_.sum() <= 10 + 1e-9
    assert selector.expected_false_ == pytest.approx(10**2 / (0.2 * 400))
    assert np.mean(false_counts) <= selector.expected_false_
    assert np.mean(true_counts) >= 3 * effect


def test_subsample_selects_last_model_within_n_features():
    # Every subsample of these rows has the same path, on which the columns enter in order.
    magnitudes = 0.8 ** np.arange(8)
    X, y = np.tile(np.r_[magnitudes, -magnitudes].reshape(2, 8), (20, 1)), np.tile([1, 0], 20)
    for max_features in (1, 3, 6, 8, 30):
        selector = StabilitySelector(max_features, 4, estimator=SparseSVC(alpha=50)).fit(X, y)
        assert selector.frequencies_.tolist() == [float(j < max_features) for j in range(8)]


def test_subsamples_are_complementary_pairs():
    # Column i is nonzero only in row i, so a subsample can select only its own rows' columns.
    y = np.arange(12) % 2
    selector = StabilitySelector(12, 10, estimator=SparseSVC(alpha=1)).fit(np.eye(12), y)
    assert selector.frequencies_.tolist() == [0.5] * 12


def test_frequencies_depend_on_seed_but_not_thread_count():
    X, y = make_sparse_signal(0)
    first, second, third = (
        StabilitySelector(5, 20, n_jobs=n_jobs, random_state=seed).fit(X, y).frequencies_
        for n_jobs, seed in ((1, 0), (2, 0), (1, 1))
    )
    assert np.array_equal(first, second)
    assert not np.array_equal(first, third)


@pytest.mark.parametrize("loss", ["smoothed_hinge", "logistic", "hinge"])
@pytest.mark.parametrize("alpha", ["auto", 0])
def test_unpenalized_columns_are_kept_and_not_counted(loss, alpha):
    X, y = make_sparse_signal(1, 200, 100)
    frame = pd.DataFrame(X).add_prefix("gene").assign(age=np.arange(200.0))
    estimator = SparseSVC(alpha, loss=loss, unpenalized=["age"], standardize=True)
    selector = StabilitySelector(6, 10, estimator=estimator).fit(frame, y)
    assert {"age", "gene0", "gene1"} <= set(selector.get_feature_names_out())
    assert 5 < selector.frequencies_[:100].sum() <= 6 + 1e-9
    assert selector.expected_false_ == pytest.approx(36 / (0.2 * 100))
    assert not hasattr(estimator, "n_features_in_")


def test_every_target_type_works_with_hashed_columns():
    X, _ = make_sparse_signal(2, 200, 50)
    stored = sp.csr_array(X)
    wide = sp.csr_array((stored.data, stored.indices * 10_000, stored.indptr), shape=(200, 2**20))
    for y, estimator in (
        (X[:, :3].sum(axis=1), None),
        (X[:, :3].sum(axis=1), SparseSVR(loss="squared_epsilon_insensitive")),
        (X[:, :3].argmax(axis=1), None),
        (X[:, :3].argmax(axis=1), SparseSVC(multi_class="joint")),
        (1 * (X[:, :3] > 0), None),
    ):
        selector = StabilitySelector(3, 10, estimator=estimator).fit(wide, y)
        assert selector.get_support(indices=True).tolist() == [0, 10_000, 20_000]


def test_zero_weight_rows_are_not_sampled():
    X, y = make_sparse_signal(3)
    baseline = StabilitySelector(5, 10).fit(X[:80], y[:80])
    weighted = StabilitySelector(5, 10).fit(X, y, sample_weight=np.arange(160) < 80)
    np.testing.assert_array_equal(weighted.frequencies_, baseline.frequencies_)


@pytest.mark.parametrize("is_real", [False, True])
def test_frequencies_are_scale_invariant(is_real):
    X, y = make_sparse_signal(5, 100, 200, effect=0)
    y = np.random.default_rng(0).standard_normal(100) if is_real else y
    scales = 2.0 ** np.random.default_rng(0).integers(-8, 9, 200)
    baseline = StabilitySelector(6, 20).fit(X, y)
    rescaled = StabilitySelector(6, 20).fit(X * scales, y)
    np.testing.assert_allclose(rescaled.frequencies_, baseline.frequencies_, atol=0.051)
    if is_real:
        explicit = StabilitySelector(6, 20, estimator=SparseSVR(beta=3.0)).fit(X * scales, y)
        np.testing.assert_array_equal(explicit.frequencies_, rescaled.frequencies_)


def test_false_selection_bound_holds_with_groups():
    with_groups, without_groups = [], []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        patients = rng.permutation(np.repeat(np.arange(24), rng.integers(3, 9, 24)))
        X = rng.standard_normal((24, 400))[patients]
        X += 0.3 * rng.standard_normal(X.shape)
        selector = StabilitySelector(8, 20)
        without_groups.append(selector.fit(X, patients % 2).get_support().sum())
        with_groups.append(selector.fit(X, patients % 2, groups=patients).get_support().sum())
    assert np.mean(with_groups) <= selector.expected_false_ < np.mean(without_groups) / 3


def test_group_stays_in_one_subsample():
    # Column i is nonzero only in row i, so only one subsample of a pair can select it.
    groups = np.array(list("aabbbcdddeef"))
    y = np.array([0, 1, 0, 0, 0, 1, 0, 1, 1, 1, 1, 0])
    for seed in range(10):
        # With three subsamples, the columns of the third are selected twice.
        selector = StabilitySelector(12, 3, estimator=SparseSVC(alpha=1), random_state=seed)
        counts = pd.Series(3 * selector.fit(np.eye(12), y, groups=groups).frequencies_).round()
        assert set(counts) == {1, 2}
        assert (counts.groupby(groups).nunique() == 1).all()


def test_groups_are_routed():
    X, y = make_sparse_signal(6, 60, 30)
    groups = np.arange(60) // 5
    expected = StabilitySelector(3, 6).fit(X, y, groups=groups).frequencies_
    assert not np.array_equal(expected, StabilitySelector(3, 6).fit(X, y).frequencies_)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StabilitySelector(3, 6), "passthrough").fit(X, y, groups=groups)
    np.testing.assert_array_equal(pipeline[0].frequencies_, expected)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([0, 1, 2], "groups has shape"),
        ([7] * 6, "1 group with weight"),
        ([0, 1, 2, 3, 3, 3], "class 1 has 1 group"),
        ([0, 1, 2, 3, 4, np.nan], "groups contains NaN"),
        (["a", "b", "c", "d", "e", None], "none missing"),
    ],
)
def test_invalid_groups_raise(groups, message):
    with pytest.raises(ValueError, match=message):
        StabilitySelector().fit(np.eye(6), [0, 0, 0, 1, 1, 1], groups=groups)


@pytest.mark.parametrize("n_levels", [5, 11])
def test_ordinal_integers_are_regression_targets_and_others_are_classes(n_levels):
    X, _ = make_sparse_signal(7, 200, 300)
    z = X[:, :4].sum(axis=1) + np.random.default_rng(0).standard_normal(200)
    ratings = pd.cut(z, n_levels, labels=False)
    assert StabilitySelector(8, 20).fit(X, ratings).get_support()[:4].all()
    classes = X[:, :n_levels].argmax(axis=1)
    by_number = StabilitySelector(8, 4).fit(X, classes)
    by_name = StabilitySelector(8, 4).fit(X, np.array(list("abcdefghijk"))[classes])
    np.testing.assert_array_equal(by_number.frequencies_, by_name.frequencies_)


@pytest.mark.parametrize("alpha", ["auto", 0])
def test_hinge_selects_features_of_rare_class(alpha):
    X, _ = make_sparse_signal(8, 160, 200)
    y = np.arange(160) % 16 == 0
    X[y, 3:5] += 3
    selector = StabilitySelector(4, 10, estimator=SparseSVC(alpha, loss="hinge")).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [3, 4]
    assert selector.frequencies_.sum() <= 4 + 1e-9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.5}, "above 1/2"),
        ({"n_features": 0}, "n_features"),
        ({"n_subsamples": 1}, "n_subsamples"),
        ({"estimator": SparseSVCCV()}, "best_estimator_"),
        ({}, "class 1 has 1 sample"),
    ],
)
def test_invalid_parameter_raises(options, message):
    with pytest.raises(ValueError, match=message):
        StabilitySelector(**options).fit(np.eye(6), [0, 0, 0, 0, 0, 1])


def test_ambiguous_targets_and_unscaled_columns_warn():
    X, y = make_sparse_signal(4, p=30)
    with pytest.warns(UserWarning, match="read as regression targets"):
        StabilitySelector(4, 2).fit(X, np.round(10 * X[:, 0]))
    with pytest.warns(UserWarning, match="read as classes"):
        StabilitySelector(4, 2).fit(X, X[:, :25].argmax(axis=1))
    with pytest.warns(UserWarning, match="expected_false_ does not hold"):
        StabilitySelector(4, 10, estimator=SparseSVC(standardize=False)).fit(
            X * np.geomspace(1, 1e4, 30), y
        )


@pytest.mark.parametrize(("column_count", "expected"), [(3, 1), (25, 2), (500, 10)])
def test_default_selector_expects_at_most_one_false_selection(column_count, expected):
    selector = StabilitySelector(n_subsamples=10).fit(*make_separable_classes(100, column_count, 2))
    assert selector.expected_false_ == pytest.approx(expected**2 / (0.2 * column_count))
    assert selector.frequencies_.sum() == pytest.approx(expected)


def test_selector_keeps_duplicated_column():
    X = np.random.default_rng(0).normal(size=(200, 80))
    X[:, 1:25] = X[:, :1]
    assert StabilitySelector(n_subsamples=10).fit(X, X[:, 0] > 0).get_support()[:25].any()


def test_selector_keeps_indicator_of_middle_class():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=500)
    X = rng.normal(size=(500, 60))
    X[:, :7] += np.c_[np.tile(y, (6, 1)).T, 1.5 * (y == 1)]
    assert StabilitySelector(10, n_subsamples=10).fit(X, y).get_support()[6]
