"""A write replaces a file atomically, and keeps its mode and symlinks."""

import io
import os
import stat
from pathlib import Path

import numpy as np
import pytest
from sifs_rs import SparseSVC, load, save
from sifs_rs._files import container
from sifs_rs._files.atomic import atomic_writer

from helpers.datasets import make_sparse_text
from helpers.hinge_oracle import make_hinge_case


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_temporary_file_has_mode_of_target(mode, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("output").touch()
    os.chmod("output", mode)
    with atomic_writer("output") as stream:
        assert stat.S_IMODE(os.fstat(stream.fileno()).st_mode) == mode
    assert stat.S_IMODE(os.stat("output").st_mode) == mode


CASE = make_hinge_case(0, p=6)


@pytest.mark.filterwarnings(
    "ignore:The best score lies on the edge", "ignore:The model is no better"
)
@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_failed_write_keeps_previous_file(failure, tmp_path, monkeypatch):
    def fail_after_partial_write(stream, document):
        stream.write(b"half")
        raise failure

    (tmp_path / "model").write_bytes(b"old")
    monkeypatch.setattr(container, "write", fail_after_partial_write)
    with pytest.raises(failure):
        save(SparseSVC().fit(CASE.X, CASE.y), tmp_path / "model")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("model", b"old")]


@pytest.mark.filterwarnings(
    "ignore:The best score lies on the edge", "ignore:The model is no better"
)
@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_symlinks_and_permissions_are_preserved(tmp_path):
    (tmp_path / "real").touch(mode=0o600)
    (tmp_path / "link").symlink_to("real")
    save(SparseSVC().fit(CASE.X, CASE.y), tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    assert load(tmp_path / "real").coef_.shape == (1, 6)


@pytest.mark.parametrize("name", ["coef_", "intercept_", "dual_gap_"])
def test_non_finite_model_is_not_saved(name):
    model, file = SparseSVC().fit(*make_sparse_text(0, 400, 300, 20)), io.BytesIO()
    setattr(model, name, getattr(model, name) + np.nan)
    with pytest.raises(ValueError, match=f"{name} holds NaN"):
        save(model, file)
    assert not file.getvalue()
