"""The flags of every command. A flag that is not given is None, and the library's default holds."""

import math
import sys
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable
from typing import Any, NoReturn

from .. import __version__
from .._losses import ALIASES, CLASSIFICATION, REGRESSION, resolve_loss_alias
from .liblinear_hints import list_hints


class UsageError(Exception):
    """Flags that are each valid, but not together or not here."""


def _make_validator(
    convert: Callable[[str], Any], test: Callable[[Any], bool], expected: str
) -> Any:
    def parse(text: str) -> Any:
        try:
            if test(value := convert(text)):
                return value
        except ValueError:
            pass
        raise ArgumentTypeError(f"expected {expected}, got {text!r}")

    return parse


def _make_integer_parser(min_value: int) -> Any:
    return _make_validator(int, lambda n: min_value <= n < 2**31, f"an integer from {min_value}")


def _make_list_parser(parse: Callable[[str], float]) -> Callable[[str], list[float]]:
    return lambda text: [parse(item) for item in text.split(",")]


def _parse_count_or_list(text: str) -> int | list[float]:
    """An integer from 2 is a count of values. 1 is the value."""
    is_fold_count = text.isdecimal() and int(text) > 1
    return (
        _make_integer_parser(2)(text) if is_fold_count else _make_list_parser(_parse_positive)(text)
    )


def _parse_bounds(text: str) -> tuple[float | None, float | None]:
    lower, upper = (float(side) if side.strip() else None for side in text.split(","))
    return lower, upper


def _contains_zero(bounds: tuple[float | None, float | None]) -> bool:
    return (bounds[0] or 0) <= 0 <= (bounds[1] or 0)


def _parse_class_weight(text: str) -> str | dict[int, float]:
    if text == "balanced":
        return text
    pairs = (item.split(":") for item in text.split(","))
    return {_parse_label(label): _parse_non_negative(weight) for label, weight in pairs}


def _parse_label(text: str) -> int:
    """Read a class as the data file's reader would: 1, +1, 1.0 and 1e0 are the same."""
    if not float(text).is_integer():
        raise ValueError(text)
    return int(float(text))


_parse_positive = _make_validator(float, lambda x: 0 < x < math.inf, "a positive number")
_parse_non_negative = _make_validator(
    float, lambda x: 0 <= x < math.inf, "a number that is not negative"
)
_OFFSET_HELP = "one number to add to each row's score, one a line"
_DATA_HELP = "a LIBSVM file, plain or compressed, or - for standard input"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error("\n".join([message, *list_hints(sys.argv[1:])]))


def make_parser() -> ArgumentParser:
    parser = _Parser(
        prog="sifs-rs",
        description="Sparse linear SVMs, each certified by its duality gap.",
        epilog="Exit status: 0 done, 1 bad data or model, 2 bad usage.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"sifs-rs {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_flags in (
        ("demo", "tune models on data that needs no download", lambda _: None),
        ("train", "cross-validate, refit and save a model", _add_train_flags),
        ("predict", "write one prediction for each row", _add_predict_flags),
        ("path", "fit a grid of penalties, and write one row for each model", _add_path_flags),
        ("inspect", "describe a saved model or path", _add_inspect_flags),
        ("export", "write a model for LIBLINEAR, or as ONNX", _add_export_flags),
    ):
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        add_flags(command)
        if name not in ("demo", "inspect"):
            command.add_argument(
                "--force",
                action="store_true",
                help="replace a file that holds another kind of content",
            )
    return parser


def _add_train_flags(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=_DATA_HELP)
    parser.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    parser.add_argument("--plot", metavar="FILE", help="draw the scores over the grid")
    parser.add_argument(
        "--multilabel", action="store_true", help="rows start with labels separated by commas"
    )
    search = parser.add_argument_group("penalties (--C, or --alpha with --beta, gives one fit)")
    alpha = search.add_mutually_exclusive_group()
    beta = search.add_mutually_exclusive_group()
    alpha.add_argument("--alpha", type=_parse_non_negative, help="the L2 weight")
    beta.add_argument("--beta", type=_parse_non_negative, help="the L1 weight")
    _add_ratio_flags(alpha, beta)
    add = search.add_argument
    alpha.add_argument("--C", type=_parse_positive, help="the strength of LIBLINEAR's -c")
    alpha.add_argument(
        "--Cs", type=_parse_count_or_list, metavar="C,C", help="values, or a count from 2"
    )
    beta.add_argument(
        "--l1-ratio",
        type=_make_list_parser(
            _make_validator(float, lambda x: 0 <= x <= 1, "a number from 0 to 1")
        ),
        metavar="R,R",
        help="the L1 term's fraction of the strength, which is --C, --alpha, or searched for",
    )
    add(
        "--cv",
        type=lambda text: text if text == "auto" else _make_integer_parser(2)(text),
        metavar="FOLDS",
        help="the number of folds, in the order of the rows; default: auto, five shuffled ones",
    )
    _add_switch(add, "--shuffle", "shuffle a given number of folds too")
    add(
        "--scoring",
        metavar="NAME",
        help="a scikit-learn scorer; default: accuracy, neg_log_loss, f1_micro or r2",
    )
    add("--selection", choices=["best", "1se"], help="1se: the sparsest within a standard error")
    _add_switch(add, "--calibrate", "fit probabilities to the held-out scores")
    _add_switch(add, "--tune-threshold", "tune the decision threshold on the held-out scores")
    add(
        "--max-features",
        type=_make_integer_parser(0),
        metavar="N",
        help="the maximum number of features",
    )
    model = _add_problem_flags(parser)
    model.add_argument(
        "--relax",
        action=BooleanOptionalAction,
        help="refit the selected features without the L1 term; default: with --max-features",
    )
    model.add_argument(
        "--class-weight",
        type=_make_validator(_parse_class_weight, bool, "'balanced' or LABEL:WEIGHT,LABEL:WEIGHT"),
        metavar="WEIGHTS",
        help="'balanced', or pairs such as --class-weight=-1:1,1:5",
    )


def _add_path_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help=_DATA_HELP)
    add("-o", "--output", metavar="FILE", help="default: standard output")
    add("--format", choices=["csv", "json"], help="default: json if FILE ends in .json, or csv")
    add("--save", metavar="FILE", help="also save the path with its weights")
    add("--plot", metavar="FILE", help="draw the path")
    add("--plot-kind", choices=["weights", "scaling", "rejection"], help="default: weights")
    grid = parser.add_argument_group("grid, in fractions of beta_max and alpha_max")
    grid.add_argument(
        "--grid",
        choices=["default", "paper"],
        help="paper: its 10 x 100 grid, with --gamma 0.05 --tol 1e-9 --no-intercept",
    )
    _add_ratio_flags(grid, grid)
    for name in ("beta", "alpha"):
        grid.add_argument(
            f"--{name}-ratio-max", type=_parse_positive, metavar="R", help="the largest fraction"
        )
        grid.add_argument(
            f"--{name}-ratio-min", type=_parse_positive, metavar="R", help="the smallest"
        )
        grid.add_argument(
            f"--n-{name}s", type=_make_integer_parser(1), metavar="N", help="how many, log-spaced"
        )
    _add_problem_flags(parser)


def _add_switch(add: Callable[..., Any], flag: str, summary: str) -> None:
    add(flag, action="store_const", const=True, help=summary)


def _add_ratio_flags(alpha: Any, beta: Any) -> None:
    parse = _make_list_parser(_parse_non_negative)
    for group, name in ((alpha, "alpha"), (beta, "beta")):
        summary = f"fractions of {name}_max"
        group.add_argument(f"--{name}-ratios", type=parse, metavar="R,R", help=summary)


def _add_problem_flags(parser: ArgumentParser) -> Any:
    """Add the flags that `train` and `path` share, and return the group for the model."""
    model = parser.add_argument_group("model")
    add = model.add_argument
    losses = [*CLASSIFICATION, *ALIASES, *REGRESSION]
    add("--loss", type=resolve_loss_alias, choices=losses, help="the last four are for regression")
    add("--gamma", type=_parse_positive, help="the smoothing width of the loss; for the hinge, 0.5")
    add("--epsilon", type=_parse_non_negative, help="the error that regression ignores; default: 0")
    add(
        "--multi-class",
        choices=["ovr", "joint"],
        help="default: softmax on up to 200 columns, and otherwise ovr",
    )
    add(
        "--share-features",
        action=BooleanOptionalAction,
        help="all classes or labels use the same features; default: with --max-features",
    )
    add("--intercept", dest="fit_intercept", action=BooleanOptionalAction, help="default: yes")
    add(
        "--standardize",
        action=BooleanOptionalAction,
        help="penalize columns as if of equal variance; default in train: if their scales differ",
    )
    add("--sample-weight", metavar="FILE", help="one weight for each row, one a line")
    add("--penalty-factor", metavar="FILE", help="one multiplier of beta for each column")
    add(
        "--bounds",
        type=_make_validator(
            _parse_bounds, _contains_zero, "LOWER,UPPER around 0, of which either may be empty"
        ),
        metavar="LOWER,UPPER",
        help="limits on every weight, such as --bounds=0, or --bounds=-1,1",
    )
    add("--offset", metavar="FILE", help=_OFFSET_HELP)

    add = parser.add_argument_group("data").add_argument
    add("--zero-based", action=BooleanOptionalAction, help="default: if index 0 occurs")
    add(
        "--n-features",
        type=_make_integer_parser(1),
        metavar="N",
        help="default: as the largest index needs",
    )
    add("--float32", action="store_true", help="hold the data in single precision")
    add("--feature-names", metavar="FILE", help="one name for each column, one a line")

    add = parser.add_argument_group("solver").add_argument
    add("--tol", type=_parse_positive, help="the duality gap to reach; default: 1e-6")
    add(
        "--max-iter",
        type=_make_integer_parser(1),
        metavar="N",
        help="for each model; default: 10000",
    )
    add("--screening", choices=["auto", "sifs", "features", "samples", "none"])
    add("--first", choices=["samples", "features"], help="which rule sifs starts with")
    add("--solver", choices=["auto", "dual_cd"])
    add("--random-state", type=_make_integer_parser(0), metavar="SEED")
    add(
        "--verbose",
        type=_make_integer_parser(0),
        nargs="?",
        const=1,
        metavar="LEVEL",
        help="1 if no level is given: a line for each model; 2: one for each iteration too",
    )
    _add_thread_flag(add)
    return model


def _add_thread_flag(add: Callable[..., Any]) -> None:
    count = _make_validator(int, bool, "an integer other than 0")
    add("--n-jobs", type=count, metavar="N", help="threads; default: all cores")


def _add_predict_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL")
    add("data", metavar="DATA", help=_DATA_HELP)
    add("-o", "--output", metavar="FILE", help="default: standard output")
    output_format = parser.add_mutually_exclusive_group().add_argument
    output_format("--scores", action="store_true", help="write scores instead of labels")
    output_format("--probabilities", action="store_true", help="write one for each class or label")
    add(
        "--threshold",
        type=_make_validator(float, math.isfinite, "a finite number"),
        metavar="T",
        help="flag the larger class or a label above this probability or, lacking one, score",
    )
    output_format(
        "--top",
        type=_make_integer_parser(1),
        metavar="K",
        help="write the K best classes or labels, in order",
    )
    add("--offset", metavar="FILE", help=_OFFSET_HELP)
    add("--zero-based", action=BooleanOptionalAction, help="default: as the training file was")
    _add_thread_flag(add)


def _add_inspect_flags(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")
    output_format = parser.add_mutually_exclusive_group()
    output_format.add_argument("--json", action="store_true", help="everything, as JSON")
    output_format.add_argument(
        "--csv", action="store_true", help="the weights, or a path's models, as CSV"
    )
    parser.add_argument(
        "--intercept", action="store_true", help="with --csv: a row for each intercept"
    )


def _add_export_flags(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the file to write")
    parser.add_argument(
        "--format",
        choices=["liblinear", "onnx"],
        help="default: onnx if FILE ends in .onnx, or liblinear",
    )
