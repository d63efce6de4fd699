"""Fixtures for the tests of plots."""

import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def draw_and_close():
    """Render every figure after the test, so that drawing errors fail it."""
    plt.switch_backend("agg")
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")
