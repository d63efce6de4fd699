"""SIGINT stops a fit promptly."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from sifs_rs import SparseSVCCV, svm_path

from helpers.datasets import make_lane_data, make_sparse_text
from helpers.processes import read_python_output


@pytest.mark.parametrize("estimator", ["SparseSVC", "SparseSVCCV"])
@pytest.mark.parametrize("seconds", [0.3, 4])
def test_interrupt_is_handled_with_many_unpenalized_columns(estimator, seconds):
    source = f"""
import signal, time, numpy as np
from sifs_rs import {estimator} as Model
X = np.random.default_rng(0).standard_normal((40_000, 210))
model = Model(loss="logistic", unpenalized=range(200), n_jobs=1)
signal.signal(signal.SIGPROF, signal.default_int_handler)
signal_time = time.process_time() + {seconds}
signal.setitimer(signal.ITIMER_PROF, {seconds})
try:
    model.fit(X, X[:, 0] + X[:, -1] > np.roll(X[:, 1], 1))
except KeyboardInterrupt:
    print(time.process_time() - signal_time)
"""
    assert float(read_python_output(source)) < 1


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
@pytest.mark.parametrize("source", ["signal", "scorer"])
def test_interrupted_search_keeps_previous_model(source):
    X, y = make_lane_data("text")
    search = SparseSVCCV().fit(X, y)
    before, signal_times = search.coef_.copy(), []

    def send_interrupt(*_):
        signal_times.append(time.monotonic())
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    if source == "signal":
        search.set_params(beta_ratios=np.geomspace(0.1, 0.001, 5000))
        threading.Timer(0.5, send_interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        search.set_params(scoring=send_interrupt if source == "scorer" else None).fit(X, y)
    signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - signal_times[0] < 1
    np.testing.assert_array_equal(search.coef_, before)


INTERRUPT_SCRIPT = """
import signal, time, numpy as np
from sifs_rs import SparseSVC, SparseSVCCV
rng = np.random.default_rng(0)
X = rng.normal(size=({rows}, {columns}))
y = np.arange(len(X)) % {classes}
signal.signal(signal.SIGPROF, signal.default_int_handler)
delays = []
for seconds in 0.3, 1.5:
    signal_time = time.process_time() + seconds
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        {model}.set_params(n_jobs=1).fit(X, y)
    except KeyboardInterrupt:
        delays.append(time.process_time() - signal_time)
print(*delays)
"""
SOFTMAX = "loss='logistic', multi_class='joint'"


@pytest.mark.skipif(os.name != "posix", reason="needs a CPU timer")
@pytest.mark.parametrize(
    ("model", "rows", "columns", "classes"),
    [
        (f"SparseSVC({SOFTMAX})", 30_000, 10, 10_000),
        (f"SparseSVC(C=1, {SOFTMAX})", 30_000, 10, 10_000),
        ("SparseSVCCV(multi_class='ovr')", 30_000, 10, 10_000),
        (f"SparseSVC(unpenalized=range(40), {SOFTMAX})", 40_000, 50, 30),
    ],
)
def test_interrupt_is_handled_within_a_cpu_second(model, rows, columns, classes):
    source = INTERRUPT_SCRIPT.format(model=model, rows=rows, columns=columns, classes=classes)
    delays = subprocess.check_output([sys.executable, "-c", source], timeout=120).split()
    assert len(delays) == 2
    assert max(map(float, delays)) < 1


# These options keep a fit running far longer than any test.
NONTERMINATING_OPTIONS = {
    "solver": "dual_cd",
    "tol": 1e-300,
    "max_iter": 10**9,
    "alpha_ratios": [1e-7],
}


def test_fit_releases_gil_and_handles_interrupt():
    """The timer thread can only send the signal if the fit has released the GIL."""
    X, y = make_sparse_text(0, 20_000, 500, 40)
    signal_times = []

    def send_interrupt():
        signal_times.append(time.monotonic())
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.5, send_interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        svm_path(X, y, **NONTERMINATING_OPTIONS)
    signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - signal_times[0] < 1
