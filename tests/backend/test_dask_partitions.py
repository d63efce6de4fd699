"""A Dask fit is independent of chunk sizes and row order."""

import dask
import dask.array as da
import dask.dataframe
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sifs_rs import SparseSVC, SparseSVR, svm_path
from sifs_rs._backend.dask import outliers

from helpers.datasets import make_sorted_data

pytestmark = pytest.mark.usefixtures("process_client")


def apply_distortion(X, distortion):
    if distortion == "high-variance column":
        X[:, 5] *= 1e5
    elif distortion == "low-variance signal":
        X[:, :2] *= 1e-3
    elif distortion == "outlier row":
        X[7] *= 1e4
    elif distortion == "outlier block":
        X[:60] *= 300
    return X


@pytest.mark.filterwarnings("ignore:.*no better than a constant")
@pytest.mark.parametrize(
    ("distortion", "n_classes", "block_type"),
    [
        ("high-variance column", 2, np.asarray),
        ("high-variance column", 3, sp.csr_array),
        ("low-variance signal", 2, sp.csr_array),
        ("outlier row", 2, np.asarray),
        ("outlier block", 3, np.asarray),
    ],
)
def test_one_block_per_class_gives_local_default_penalties(distortion, n_classes, block_type):
    X, z = make_sorted_data()
    X = apply_distortion(X, distortion)
    y = np.digitize(z, [-1.8, 0.5][: n_classes - 1])
    blocks = da.from_array(X, (tuple(np.bincount(y).tolist()), -1)).map_blocks(block_type)
    model = SparseSVC(beta=1e-5, class_weight="balanced").fit(blocks, y)
    local = SparseSVC(beta=1e-5, class_weight="balanced").fit(X, y)
    assert (model.alpha_, model.beta_) == pytest.approx((local.alpha_, local.beta_), rel=1e-6)
    assert model.score(X, y) == pytest.approx(local.score(X, y), abs=0.01)


def test_sampled_defaults_are_independent_of_chunk_sizes(monkeypatch):
    monkeypatch.setattr(outliers, "SAMPLE_ROWS", 2000)
    X, z = make_sorted_data(20_000)
    X = apply_distortion(X, "high-variance column")
    y = z > 3.5
    local = SparseSVC(beta=1e-4).fit(X, y)
    first, second = (
        SparseSVC(beta=1e-4).fit(da.from_array(X, (rows, -1)), y) for rows in (2500, 19_000)
    )
    assert (first.alpha_, first.beta_) == pytest.approx((second.alpha_, second.beta_), rel=1e-6)
    assert (first.alpha_, first.beta_) == pytest.approx((local.alpha_, local.beta_), rel=0.3)


@pytest.mark.filterwarnings("ignore:.*no better than a constant")
@pytest.mark.parametrize("targets", ["gaussian", "skewed", "mostly zero", "one outlier"])
def test_sorted_targets_give_local_gamma(targets):
    X, z = make_sorted_data()
    y = {
        "gaussian": z,
        "skewed": np.exp(2 * z),
        "mostly zero": np.maximum(z - 1.5, 0),
        "one outlier": np.append(z[:-1], 1e15),
    }[targets]
    weights = np.arange(len(y)) % 3
    local = SparseSVR(beta=1e-3, loss="smoothed_epsilon_insensitive").fit(X, y, weights)
    model = SparseSVR(beta=1e-3, loss="smoothed_epsilon_insensitive").fit(
        da.from_array(X, ((400, 170, 30), -1)), y, weights
    )
    assert model.gamma_ == pytest.approx(local.gamma_, rel=1e-9)
    assert (model.alpha_, model.beta_) == pytest.approx((local.alpha_, local.beta_), rel=1e-6)


def test_score_aligns_rows_and_labels_with_unknown_chunk_sizes():
    X, z = make_sorted_data()
    table = da.from_array(np.c_[X, z], (150, -1))
    table = table.map_blocks(lambda rows: np.random.default_rng().permutation(rows), dtype=float)
    table = table[table[:, -1] > -0.5]
    kept = z > -0.5
    for model, to_target in ((SparseSVC(), lambda z: z > 0.4), (SparseSVR(), lambda z: z)):
        model.fit(X, to_target(z))
        actual = model.score(table[:, :-1], to_target(table[:, -1]), abs(table[:, 2]))
        assert actual == pytest.approx(model.score(X[kept], to_target(z[kept]), abs(X[kept, 2])))
    series = dask.dataframe.from_array(z, chunksize=250)
    assert model.score(da.from_array(X, (150, -1)), series) == pytest.approx(model.score(X, z))


def test_solver_option_warns_that_it_is_ignored():
    X, z = make_sorted_data()
    with pytest.warns(UserWarning, match="solver='dual_cd' has no effect"):
        SparseSVC(0.1, 0.1, solver="dual_cd").fit(da.from_array(X, (300, -1)), z > 0)


def test_repr_and_dir_read_no_data(tmp_path):
    def record_read(values):
        (tmp_path / "read").touch()
        return values

    X, z = make_sorted_data()
    blocks = da.from_array(X, (300, -1)).map_blocks(record_read, meta=X[:0])
    model = SparseSVC(0.1, 0.1).fit(blocks, z > 0)
    (tmp_path / "read").unlink()
    model._repr_mimebundle_()
    dir(model)
    assert not (tmp_path / "read").exists()
    assert len(model.support_)
    assert (tmp_path / "read").exists()


@pytest.mark.parametrize("as_array", [False, True])
def test_frame_in_random_order_raises_unless_persisted(as_array):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"])
    ordered = dask.dataframe.from_pandas(table.assign(y=table["a"] > 0), npartitions=2)
    shuffled = ordered.map_partitions(lambda partition: partition.sample(frac=1.0))

    def split_columns(frame):
        return frame[["a", "b"]].values, frame["y"].values if as_array else frame["y"]

    for frame in ordered, shuffled.persist():
        model = SparseSVC(C=1).fit(*split_columns(frame))
        assert model.score(*split_columns(frame)) > 0.97
    for method in model.fit, model.score, svm_path:
        with pytest.raises(ValueError, match=r"df\.persist"):
            method(*split_columns(shuffled))
