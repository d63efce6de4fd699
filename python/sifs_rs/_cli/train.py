"""`sifs-rs train`."""

import time
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, cast

import numpy as np

from .._backend.folds import count_folds
from .._files.store import save
from .._losses import REGRESSION
from .._training.base import Trainer
from .._training.models import SVCCVTrainer, SVCTrainer, SVRCVTrainer, SVRTrainer
from .._training.scoring import PROBABILITY_METRICS
from .._training.search import SearchTrainer
from .._validation.task import Data
from . import inputs, outputs
from .arguments import UsageError
from .options import collect_library_options, get_given_options, list_given_flags

SEARCH_FLAGS = (
    "calibrate",
    "tune_threshold",
    "Cs",
    "cv",
    "scoring",
    "selection",
    "max_features",
    "beta_ratios",
    "alpha_ratios",
)
# A search with any of these flags needs scikit-learn, which takes a second to import.
ESTIMATOR_FLAGS = ("cv", "scoring", "shuffle", "plot")


def run(arguments: Namespace) -> None:
    model = _build_estimator(arguments)
    outputs.check_outputs(arguments)
    data = inputs.read_training_data(arguments)
    if arguments.scoring is not None:
        _check_scorer(arguments, data.y)
    start = time.perf_counter()
    model.penalty_factor = data.penalty_factor
    with _use_shuffled_folds(model, arguments.multilabel) if arguments.shuffle else nullcontext():
        model._train(Data(data.X, data.y, data.sample_weight, data.offset))
    seconds = time.perf_counter() - start
    if data.feature_names is not None:
        model.feature_names_in_ = data.feature_names
    if data.labels is not None:
        model.classes_ = data.labels
    save(model, outputs.resolve_sink(arguments.output), index_base=data.base)

    lines = [
        f"task       {_describe_task(model)}",
        f"penalties  alpha {model.alpha_:.6g}, beta {model.beta_:.6g}",
    ]
    if model._fitted_options["standardize"]:
        lines[-1] += ", with --standardize"
    if isinstance(model, SearchTrainer):
        if arguments.plot:
            from .._plots import plot

            outputs.save_figure(plot(cast(Any, model)), arguments.plot)
        lines.append(
            f"score      {model.best_score_:.4f} cross-validated {model._score_name}, "
            f"chosen from {model.alphas_.size} grid points"
        )
    if len(getattr(model, "threshold_", ())) == 1:
        lines.append(f"threshold  {model.threshold_[0]:.4g}, which is part of the intercept")
    lines += [
        f"features   {len(model._find_used_features())} kept of {data.X.shape[1]}",
        f"gap        {model.dual_gap_:.1e}",
        f"time       {seconds:.2f} s for {data.X.shape[0]} rows",
    ]
    if arguments.output == "-":
        # Standard output holds the model.
        outputs.print_note("\n".join(lines))
    else:
        print("\n".join(lines))


def _describe_task(model: Trainer) -> str:
    if not model._is_classifier:
        return "regression"
    noun = "labels" if model._multilabel else "classes"
    options = model._fitted_options
    is_softmax = options["loss"] == "logistic" and options["multi_class"] == "joint"
    return f"classification, {len(model.classes_)} {noun}{', by softmax' if is_softmax else ''}"


@contextmanager
def _use_shuffled_folds(model: Trainer, multilabel: bool) -> Iterator[None]:
    """Give the search a shuffling splitter only while it fits: a model file cannot hold one."""
    from sklearn.model_selection import KFold, StratifiedKFold

    cv = model.cv
    splitter = StratifiedKFold if model._is_classifier and not multilabel else KFold
    model.cv = splitter(count_folds(cv), shuffle=True, random_state=model.random_state)
    yield
    model.cv = cv


def _build_estimator(arguments: Namespace) -> Trainer:
    options = collect_library_options(arguments)
    is_regression = arguments.loss in REGRESSION
    if arguments.multilabel and (
        is_regression or arguments.class_weight or arguments.multi_class == "joint"
    ):
        raise UsageError(
            "--multilabel cannot be combined with a regression loss, --class-weight or "
            "--multi-class joint"
        )
    if is_regression and (flags := list_given_flags(arguments, "calibrate", "tune_threshold")):
        raise UsageError(
            f"{flags[0]} is for classes, and cannot be combined with --loss {arguments.loss}"
        )
    penalties = get_given_options(arguments, "alpha", "beta", "C", "l1_ratio")
    if arguments.alpha == 0 and (arguments.beta == 0 or arguments.solver == "dual_cd"):
        raise UsageError(
            "--alpha 0 needs a --beta above 0, and cannot be combined with --solver dual_cd"
        )
    if get_given_options(arguments, "C", "Cs") and get_given_options(
        arguments, "beta", "beta_ratios"
    ):
        raise UsageError("--C and --Cs set both penalties: use --l1-ratio for the L1 term")
    is_one_point = len(penalties) == 2 or "C" in penalties
    if is_one_point and not get_given_options(arguments, *SEARCH_FLAGS, "shuffle", "plot"):
        if len(arguments.l1_ratio or ()) > 1:
            raise UsageError("one fit takes one --l1-ratio")
        if "l1_ratio" in penalties:
            (penalties["l1_ratio"],) = arguments.l1_ratio
        return (SVRTrainer if is_regression else SVCTrainer)(**penalties, **options)
    fixed = get_given_options(arguments, "alpha", "beta", "C")
    options |= {f"{name}s": [value] for name, value in fixed.items()}
    options |= get_given_options(arguments, *SEARCH_FLAGS, "l1_ratio")
    if not get_given_options(arguments, *ESTIMATOR_FLAGS):
        return (SVRCVTrainer if is_regression else SVCCVTrainer)(**options)
    from sklearn.metrics import get_scorer_names

    from .._estimators.svc import SparseSVCCV
    from .._estimators.svr import SparseSVRCV

    if arguments.scoring not in (None, *get_scorer_names()):
        raise UsageError(f"--scoring {arguments.scoring}: expected a name such as roc_auc or f1")
    return (SparseSVRCV if is_regression else SparseSVCCV)(**options)


def _check_scorer(arguments: Namespace, labels: Any) -> None:
    """Raise before the search if the scorer does not support this model or these classes."""
    from sklearn.metrics import get_scorer

    from .._estimators.svc import SparseSVC
    from .._estimators.svr import SparseSVR

    name = arguments.scoring
    has_probabilities = arguments.calibrate or arguments.loss == "logistic"
    model: Any = SparseSVC(1.0, 0.0, loss="logistic" if has_probabilities else "squared_hinge")
    targets: Any
    if arguments.loss in REGRESSION:
        model = SparseSVR(1.0, 0.0)
        targets = [1.0, 2.0]
        task_name = "regression"
    elif name in PROBABILITY_METRICS:
        if not has_probabilities:
            raise UsageError(
                f"--scoring {name} is not supported for a model that has no probabilities: use "
                "--loss logistic, or --calibrate"
            )
        return
    elif arguments.multilabel:
        targets = np.eye(3, dtype=int)
        task_name = "multilabel data"
    else:
        targets = np.unique(labels)
        task_name = f"an SVM with {len(targets)} classes"
    y = np.repeat(targets, 2, axis=0)
    X = np.arange(len(y), dtype=float)[:, None]
    model.fit(X, y)
    try:
        with warnings.catch_warnings(action="ignore"):
            get_scorer(name)(model, X, y)
    except (AttributeError, ValueError) as cause:
        raise UsageError(f"--scoring {name} is not supported for {task_name}: {cause}") from None
