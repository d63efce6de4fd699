"""The README's table and figure, derived from the tables in the docs."""

import pages
from harness import FIGURES_DIRECTORY, MEAN_ROW_TITLE, Table
from matplotlib.figure import Figure

SEARCH_COST_COLUMN = "a search takes"
# The job, its peer, and the table and the column that compare them.
ROWS = [
    (
        "a tuned SVM: five folds, the search and the refit",
        "one untuned `LinearSVC`",
        "tune",
        SEARCH_COST_COLUMN,
    ),
    (
        "the same on embeddings and other arrays",
        "the faster untuned peer",
        "tune-dense",
        SEARCH_COST_COLUMN,
    ),
    ("a tuned logistic model", "`cv.glmnet`", "glmnet", "glmnet takes"),
    ("a tuned softmax", "`LogisticRegressionCV`", "tune-softmax", "the peer takes"),
    ("one L2 fit", "LIBLINEAR", "one-fit", "L2"),
    ("one L1 fit", "LIBLINEAR", "one-fit", "L1"),
    ("one L1 logistic fit", "LIBLINEAR", "one-fit", "logistic, L1"),
    ("one softmax fit", "`LogisticRegression`", "one-softmax", "L-BFGS takes"),
    ("a path of 100 models", "skglm", "deep-path", "skglm takes"),
]


def _parse_ratio(cell: str) -> float:
    return float(cell.strip("> x"))


def _format_speed(speed: float) -> str:
    return f"{speed:.1f}x as fast" if speed >= 1 else f"{1 / speed:.1f}x the time"


def build_table() -> Table:
    rows = []
    for job, peer, name, column in ROWS:
        cells = {key: row[column] for key, row in pages.read_table(name).items()}
        is_cost = column == SEARCH_COST_COLUMN
        speeds = {key: _parse_ratio(cell) ** (-1 if is_cost else 1) for key, cell in cells.items()}
        worst = min(list(speeds)[: list(speeds).index(MEAN_ROW_TITLE)], key=speeds.__getitem__)
        rows.append(
            [
                job,
                peer,
                _format_speed(speeds[MEAN_ROW_TITLE]),
                f"{_format_speed(speeds[worst])} ({worst})",
            ]
        )
    return Table(["job", "against", "sifs-rs, in the mean", "on its worst set"], rows)


def draw_figure() -> None:
    rows = pages.read_table("tune")
    del rows[MEAN_ROW_TITLE]
    names = sorted(rows, key=lambda name: -_parse_ratio(rows[name][SEARCH_COST_COLUMN]))
    costs = [_parse_ratio(rows[name][SEARCH_COST_COLUMN]) for name in names]
    accuracy_gains = [
        float(rows[name]["accuracy, %"]) - float(rows[name]["`LinearSVC`"]) for name in names
    ]

    figure = Figure(figsize=(8, 3.6), layout="constrained")
    figure.suptitle("SparseSVCCV(), tuned, beside one untuned LinearSVC()")
    time_axes, accuracy_axes = figure.subplots(1, 2, sharey=True)
    time_axes.bar_label(time_axes.barh(names, costs), fmt="%.1f", padding=3)
    time_axes.set_xlabel("time, in LinearSVC fits")
    accuracy_axes.bar_label(
        accuracy_axes.barh(names, accuracy_gains, color="C2"), fmt="%+.2f", padding=3
    )
    accuracy_axes.set_xlabel("test accuracy gained, in points")
    accuracy_axes.use_sticky_edges = False
    for axes in time_axes, accuracy_axes:
        axes.margins(x=0.18)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(FIGURES_DIRECTORY / "tuned.png", dpi=100)
