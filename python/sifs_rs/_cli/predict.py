"""`sifs-rs predict`: rows stream through, and only a score and a label are kept of each."""

import csv
import io
import os
from argparse import Namespace
from collections.abc import Callable, Iterable

import numpy as np

from .._files.libsvm import stream_libsvm
from .._model.linear import LinearPredictor, predict_class_indices, squeeze_scores
from .._model.metrics import find_top_k
from .._specs import Floats
from .._text import escape_unprintable
from .._training.base import Trainer
from .._validation.vectors import add_offsets, check_offset
from . import inputs, outputs
from .arguments import UsageError
from .liblinear_hints import ARGUMENT_ORDERS
from .metrics import ClassificationMetrics, MultilabelMetrics, RegressionMetrics
from .overwrite import detect_file_kind

DEFAULT_RANKS = (1, 3, 5)


def run(arguments: Namespace) -> None:
    outputs.check_outputs(arguments)
    if os.path.isfile(arguments.data) and detect_file_kind(arguments.data) == "a model":
        raise UsageError(f"{arguments.data} is a model, not data: {ARGUMENT_ORDERS['predict']}")
    model = inputs.load_model(arguments.model)
    if model._requires_offset and arguments.offset is None:
        raise UsageError(
            f"{arguments.model} was trained with an offset: give the offsets of these rows with "
            "--offset FILE, or zeros for the scores without one"
        )
    base = inputs.get_index_base(model)
    if arguments.zero_based is not None:
        base = 0 if arguments.zero_based else 1
    elif not hasattr(model, "index_base_"):
        outputs.print_note(
            "the model was saved without an index_base, so its first column is taken to be index "
            "1: if it is 0, use --zero-based"
        )
    predictor = LinearPredictor(model._coefs, model.intercept_)
    width = model.n_features_in_
    metrics = _make_metrics(model, arguments.top)
    format_lines = _make_formatter(model, arguments)
    compute_margins = _make_margin_function(model, arguments)
    offsets = inputs.read_numbers(arguments.offset)
    check_offset(offsets, False, len(model.intercept_))
    n_ignored = 0
    n_unlabelled = 0
    n_blank = 0
    n_rows = 0
    with outputs.open_output(arguments.output) as stream:
        source = inputs.resolve_source(arguments.data)
        multilabel = bool(model._multilabel)
        for X, batch in stream_libsvm(source, base, width, arguments.n_jobs, multilabel):
            n_blank += batch["blank_lines"]
            n_unlabelled += int(np.isnan(batch["labels"]).sum())
            n_ignored += int(np.count_nonzero(X.indices >= width))
            X.resize((X.shape[0], width))
            y = (
                metrics.read_labels(batch)
                if isinstance(metrics, MultilabelMetrics)
                else batch["labels"]
            )
            for rows, scores in predictor.iterate_batches(X, is_canonical=True):
                n_rows += len(scores)
                if offsets is not None:
                    _check_offset_count(arguments, offsets, len(offsets) >= n_rows)
                    batch_offsets = offsets[n_rows - len(scores) : n_rows]
                    scores = add_offsets(scores, batch_offsets)
                if not np.isfinite(scores).all():
                    raise ValueError(
                        f"{arguments.data} has values so large that their scores overflow"
                    )
                decisions = compute_margins(scores)
                metrics.add(y[rows], squeeze_scores(decisions))
                lines = format_lines(
                    scores if arguments.scores or arguments.probabilities else decisions
                )
                stream.write("".join(line + "\n" for line in lines).encode())
        if offsets is not None:
            _check_offset_count(arguments, offsets, len(offsets) == n_rows)
        stream.flush()
    if n_unlabelled:
        outputs.print_note(
            f"{n_unlabelled} rows start with index:value, and were taken as unlabelled; if that is "
            "label:weight, remove the weights"
        )
    if (n_unlabelled or multilabel) and n_blank:
        outputs.print_note(
            f"skipped {n_blank} blank lines, so the output has fewer lines than the input; to "
            "score a row with no entries, give it a label or a zero entry"
        )
    if n_ignored:
        outputs.print_note(
            f"ignored {n_ignored} entries in columns beyond the model's {width} features"
        )
    metrics.print_report()


def _check_offset_count(arguments: Namespace, offsets: Floats, is_valid: bool) -> None:
    if not is_valid:
        raise ValueError(
            f"{arguments.offset} has {len(offsets)} offsets, which is not one for each row of "
            f"{arguments.data}"
        )


def _make_metrics(
    model: Trainer, top: int | None
) -> RegressionMetrics | ClassificationMetrics | MultilabelMetrics:
    if model._classes is None:
        return RegressionMetrics()
    if not model._multilabel:
        return ClassificationMetrics(model._classes)
    ranks = {k for k in DEFAULT_RANKS if k <= len(model._classes)} | {top or 1}
    return MultilabelMetrics(model._classes, sorted(ranks))


def _make_margin_function(model: Trainer, arguments: Namespace) -> Callable[[Floats], Floats]:
    """Return a function from scores to numbers that are positive above the threshold."""
    threshold = arguments.threshold
    link = getattr(model, "_link", None)
    if threshold is None:
        return lambda scores: scores
    if (
        model._classes is None
        or not (model._multilabel or len(model._classes) == 2)
        or arguments.top
    ):
        raise UsageError(
            "--threshold needs a binary or multilabel model, and cannot be combined with --top"
        )
    if link is None:
        outputs.print_note("the model has no probabilities, so --threshold is on its scores")
        return lambda scores: scores - threshold
    if not 0 <= threshold <= 1:
        raise UsageError(f"--threshold is a probability for this model, but is {threshold:g}")
    with np.errstate(divide="ignore"):
        logit_threshold = np.clip(np.log(threshold) - np.log1p(-threshold), -1e300, 1e300)
    return lambda scores: link.compute_logits(scores) - logit_threshold


def _make_formatter(model: Trainer, arguments: Namespace) -> Callable[[Floats], list[str]]:
    """Return a function from a matrix of scores to lines of output."""
    classes = model._classes
    if classes is None and arguments.top:
        raise UsageError("--top ranks classes or labels, and the model is a regressor")
    if arguments.probabilities and model._link is None:
        raise UsageError(
            "--probabilities needs a model trained with --loss logistic, or --calibrate"
        )
    if classes is None:
        return _format_numbers
    names = np.array([escape_unprintable(outputs.format_label(label)) for label in classes], object)
    if arguments.probabilities or (arguments.scores and len(model.intercept_) > 1):
        outputs.print_note(f"the columns are for the labels {_join_fields(names)}")
    if arguments.probabilities:
        return lambda scores: _format_numbers(model._compute_probabilities(scores))
    if arguments.scores:
        return _format_numbers
    fields = np.array([_join_fields([name]) for name in names], object)

    def format_top_k(scores: Floats) -> list[str]:
        by_class = np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores
        return [",".join(row) for row in fields[find_top_k(by_class, arguments.top)].tolist()]

    if arguments.top:
        return format_top_k
    if model._multilabel:
        return lambda scores: [",".join(fields[is_predicted]) for is_predicted in scores > 0]
    return lambda scores: list(names[predict_class_indices(squeeze_scores(scores), len(classes))])


def _join_fields(fields: Iterable[str]) -> str:
    """Return one line of CSV, without its line end."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(fields)
    return line.getvalue()


def _format_numbers(table: Floats) -> list[str]:
    return [" ".join(map(repr, row)) for row in table.tolist()]
