"""Reading the `cv_results_` of a search."""

import pandas as pd


def get_split_scores(search):
    """Return the test scores, of shape (grid points, splits)."""
    return pd.DataFrame(search.cv_results_).filter(regex=r"split\d+_test_score").to_numpy()


def to_param_grid(search):
    """Return the points that `search` evaluated, as a `param_grid` for `GridSearchCV`."""
    points = search.cv_results_["params"]
    return [{name: [value] for name, value in point.items()} for point in points]
