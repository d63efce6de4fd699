"""Fixtures for the tests of the command."""

import pytest
import sifs_rs
from sklearn.datasets import dump_svmlight_file

from helpers.cli import X, Y


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """Change to a directory with the LIBSVM file `data.svm` and its fitted `model`."""
    monkeypatch.chdir(tmp_path)
    dump_svmlight_file(X, Y, "data.svm", zero_based=False)
    sifs_rs.save(sifs_rs.SparseSVC().fit(X, Y), "model", index_base=1)
