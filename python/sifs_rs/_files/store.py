"""`save` and `load`. A file's fields are listed here, so that they stay when a class changes."""

import re
from collections.abc import Container
from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import scipy.sparse as sp
from narwhals.dependencies import is_pandas_series
from numpy.typing import ArrayLike, NDArray

from .. import __version__
from .._model.fitted_options import OPTIONAL_NAMES
from .._model.link import Link, get_calibration
from .._model.path import SVMPath, Trigger
from .._specs import Indices
from .._text import warn
from .._training.base import Trainer
from .._training.models import SVCCVTrainer, SVCTrainer, SVRCVTrainer, SVRTrainer
from . import container
from .atomic import atomic_writer
from .consistency import LINK_FIELDS, PER_MODEL_FIELDS, check_model, check_path, require_field
from .streams import get_source_name

CLASS_TYPE = re.compile(r"[mM]8(\[\d{0,9}[a-zA-Z]{1,2}\])?|S\d+")
MODEL_FIELDS = ("intercept_", "alpha_", "beta_", "dual_gap_", "n_iter_")
# These are converted on saving and loading, not copied from the attribute of that name.
SPECIAL_FIELDS = ("coef_", "feature_names_in_", "options", "support_bits")
SEARCH_FIELDS = ("cv_results_", "best_index_", "best_score_", "betas_", "alphas_")
ESTIMATORS: dict[str, tuple[type[Trainer], tuple[str, ...]]] = {
    "SparseSVC": (SVCTrainer, (*MODEL_FIELDS, "classes_")),
    "SparseSVCCV": (SVCCVTrainer, (*MODEL_FIELDS, "classes_", *SEARCH_FIELDS)),
    "SparseSVR": (SVRTrainer, MODEL_FIELDS),
    "SparseSVRCV": (SVRCVTrainer, (*MODEL_FIELDS, *SEARCH_FIELDS)),
}
# A suffix of the kind, so that an older reader rejects the file rather than read labels as classes.
MULTILABEL = "/multilabel"
ESTIMATORS |= {kind + MULTILABEL: ESTIMATORS[kind] for kind in ("SparseSVC", "SparseSVCCV")}
PATH_FIELDS = (
    *PER_MODEL_FIELDS,
    "betas",
    "beta_max",
    "alpha_max",
    "classes",
    "coefs",
    "intercepts",
    "duals",
    "n_samples",
    "n_weighted_samples",
    "feature_names",
    "n_features",
    "options",
)


def save(
    model_or_path: Trainer | SVMPath,
    file: Any,
    *,
    index_base: int | None = None,
    feature_names: ArrayLike | None = None,
) -> None:
    """Write a fitted estimator or a path, without pickle. A failure leaves any old file intact.

    Parameters
    ----------
    model_or_path : SparseSVC, SparseSVCCV, SparseSVR, SparseSVRCV or SVMPath
        What to save. For a pipeline or a `StabilitySelector`, use `joblib.dump`.
    file : path or binary file object
        Where to write.
    index_base : {0, 1}, default=None
        The `base` from `load_libsvm`. It lets `sifs-rs predict` read files as the training file
        was read. None keeps any that the model was loaded with.
    feature_names : sequence of str, default=None
        One for each column, such as a vectorizer's `get_feature_names_out()`, for `sifs-rs inspect`
        to show. They replace any that the model has.

    Examples
    --------
    >>> from io import BytesIO
    >>> from sklearn.datasets import load_iris
    >>> from sifs_rs import SparseSVC, save
    >>> iris = load_iris()
    >>> model = SparseSVC().fit(iris.data, iris.target)
    >>> file = BytesIO()  # or a name, such as "iris.sifs"
    >>> save(model, file, feature_names=iris.feature_names)
    """
    if index_base not in (None, 0, 1):
        raise ValueError(f"index_base must be None, 0 or 1, got {index_base!r}")
    if isinstance(model_or_path, SVMPath):
        document = _serialize_path(model_or_path)
        known_base = model_or_path.index_base
    elif isinstance(model_or_path, Trainer):
        document = _serialize_estimator(model_or_path)
        known_base = getattr(model_or_path, "index_base_", None)
    else:
        type_name = type(model_or_path).__name__
        advice = _suggest_alternative(model_or_path)
        raise TypeError(f"save takes a sifs-rs estimator or an SVMPath, not a {type_name}{advice}")
    _check_finite(document["state"])
    if feature_names is not None:
        _set_feature_names(document["state"], feature_names)
    document["index_base"] = known_base if index_base is None else int(index_base)
    _store_classes(document)
    with atomic_writer(file) as stream:
        container.write(stream, {"written_by": __version__, **document})


def _check_finite(state: dict[str, Any]) -> None:
    """A fit never gives such a model, but editing one can, and its file could not be loaded."""
    for name in ("coef_", "intercept_", "dual_gap_", "coefs", "intercepts", "gaps"):
        values = state.get(name, 0.0)
        if not np.isfinite(values.data if sp.issparse(values) else values).all():
            raise ValueError(f"{name} holds NaN or infinity, so the model is not saved")


def _suggest_alternative(other: Any) -> str:
    if hasattr(other, "steps"):
        return (
            ". To keep the full pipeline, use joblib.dump or, for a server, skl2onnx after "
            "`import sifs_rs.onnx`. To keep its model, use save(pipeline[-1], file, "
            "feature_names=pipeline[:-1].get_feature_names_out())"
        )
    if hasattr(other, "best_estimator_"):
        return ": save its best_estimator_"
    return ": use joblib.dump" if hasattr(other, "get_params") else ""


def _set_feature_names(state: dict[str, Any], feature_names: Any) -> None:
    is_path = "coefs" in state
    names = np.array(feature_names, object)
    width = state["n_features"] if is_path else state["coef_"].shape[1]
    if names.ndim != 1:
        raise ValueError(
            "feature_names must be a sequence with a name for each column, in their order, such as "
            f"a vectorizer's get_feature_names_out(); got a {type(feature_names).__name__}"
        )
    if len(names) != width:
        raise ValueError(f"feature_names has {len(names)} names, for {width} columns")
    names = np.array([str(name) for name in names], object)
    if is_path:
        state["feature_names"] = names
        return
    if state["feature_names_in_"] is None:
        state["options"] = state["options"] | {OPTIONAL_NAMES: True}
    state["feature_names_in_"] = names


def load(file: Any) -> Any:
    """Read what `save` wrote, in this or any earlier release.

    Parameters
    ----------
    file : path or binary file object
        What to read. A file that is truncated, corrupt or too new raises `ValueError`.

    Returns
    -------
    estimator or SVMPath
        It predicts exactly as the one that was saved.

    Examples
    --------
    >>> from io import BytesIO
    >>> from sklearn.datasets import load_iris
    >>> from sifs_rs import SparseSVC, load, save
    >>> X, y = load_iris(return_X_y=True)
    >>> file = BytesIO()
    >>> save(SparseSVC().fit(X, y), file)
    >>> model = load(BytesIO(file.getvalue()))
    >>> model.predict(X[:3]).tolist()
    [0, 0, 0]
    """
    return read_model(file, as_estimator=True)


def read_model(file: Any, as_estimator: bool) -> Any:
    """`load`, or without `as_estimator` a trainer, which needs no import of scikit-learn."""
    with nullcontext(file) if hasattr(file, "read") else open(file, "rb") as stream:
        try:
            document = container.read(stream)
            require_field(repr(document["index_base"]) in ("None", "0", "1"), "the index base")
            if document["kind"] == "SVMPath":
                path = _build_path(document["state"], document["index_base"])
                return replace(path, classes=_restore_class_dtype(path.classes, document))
            if document["kind"] not in ESTIMATORS:
                raise ValueError(
                    f"it holds a {document['kind']!r:.40}, written by sifs-rs "
                    f"{document['written_by']!s:.20}: the file is corrupt, or needs a newer release"
                )
            return _build_estimator(document, as_estimator)
        except ValueError as error:
            raise ValueError(f"{get_source_name(file)}: {error}") from None
        except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
            raise ValueError(f"{get_source_name(file)}: the file is corrupt: {error!r}") from None


def _store_classes(document: dict[str, Any]) -> None:
    """Write dates, durations and bytes as text or counts, and name their type."""
    state = document["state"]
    for name in state.keys() & {"classes", "classes_"}:
        classes = state[name]
        if classes is not None and classes.dtype.kind in "mMS":
            document["class_type"] = classes.dtype.str[1:]
            plain = classes.astype(np.int64) if classes.dtype.kind == "m" else classes
            is_bytes = classes.dtype.kind == "S"
            state[name] = np.strings.decode(plain, "latin-1") if is_bytes else plain.astype(str)


def _restore_class_dtype(classes: Any, document: dict[str, Any]) -> Any:
    name = document.get("class_type")
    if name is None:
        return classes
    require_field(CLASS_TYPE.fullmatch(name), "the type of the classes")
    if name.startswith("S"):
        return np.strings.encode(classes, "latin-1")
    return (classes.astype(np.int64) if name.startswith("m") else classes).astype(name)


def _serialize_estimator(model: Trainer) -> dict[str, Any]:
    if not model._is_fitted:
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(model)
    kind = next(
        name
        for name, (estimator_type, _) in ESTIMATORS.items()
        if isinstance(model, estimator_type)
    )
    estimator_type, fields = ESTIMATORS[kind]
    names = estimator_type._list_parameters()
    params = {name: getattr(model, name) for name in names}
    columns = getattr(model, "feature_names_in_", None)
    params["penalty_factor"] = _series_to_dict(params["penalty_factor"], columns)
    if isinstance(params["bounds"], tuple | list):
        params["bounds"] = tuple(_series_to_dict(side, columns) for side in params["bounds"])
    for name in names:
        if not container.is_serializable(params[name]):
            value = params.pop(name)
            warn(
                f"{name}={value!r} is not plain data, so it will load as the default. "
                "The fitted model is saved in full."
            )
    state = {name: getattr(model, name) for name in fields}
    model._resolve_support()
    state["options"] = model._fitted_options
    state["support_bits"] = np.zeros(0, np.uint8)
    if "support_" in vars(model):
        state["support_bits"] = _as_bits(model.support_)
    else:
        state["lacks_support"] = True
    state["coef_"] = sp.csr_array(model._coefs)
    state["feature_names_in_"] = columns
    if hasattr(model, "threshold_"):
        state["threshold_"] = model.threshold_
    if link := get_calibration(model):
        state[LINK_FIELDS[link.is_softmax]] = link.coefs
    if model._multilabel:
        kind += MULTILABEL
    return {"kind": kind, "params": params, "state": state}


def _series_to_dict(values: Any, columns: Any) -> Any:
    """Turn a Series into a dict. Saved as an array it would lose its column names."""
    has_core_metric = (
        columns is not None and is_pandas_series(values) and set(columns) <= {*values.index}
    )
    return dict(values[columns].items()) if has_core_metric else values


def _build_estimator(document: dict[str, Any], as_estimator: bool) -> Trainer:
    estimator_type, fields = ESTIMATORS[document["kind"]]
    params = _drop_unknown_params(document["params"], estimator_type._list_parameters())
    if as_estimator:
        estimator_type = getattr(
            import_module("sifs_rs"), document["kind"].removesuffix(MULTILABEL)
        )
    model = estimator_type(**params)
    state = {name: document["state"][name] for name in (*fields, *SPECIAL_FIELDS)}
    state |= {name: document["state"].get(name) for name in (*LINK_FIELDS, "threshold_")}
    check_model(state, document["kind"].endswith(MULTILABEL))
    for name in fields:
        setattr(model, name, state[name])
    coef = state["coef_"]
    names = state["feature_names_in_"]
    model._fitted_options = state["options"]
    if "classes_" in fields:
        model.classes_ = _restore_class_dtype(state["classes_"], document)
    if not document["state"].get("lacks_support"):
        model.support_ = np.flatnonzero(np.unpackbits(state["support_bits"]))
    model.n_features_in_ = coef.shape[1]
    model._sparse_coef = coef
    model._select_storage()
    for is_softmax, name in enumerate(LINK_FIELDS):
        if state[name] is not None:
            Link(state[name], bool(is_softmax)).store_in(model)
    if state["threshold_"] is not None:
        model.threshold_ = state["threshold_"]
    if names is not None:
        model.feature_names_in_ = names
    if document["index_base"] is not None:
        model.index_base_ = document["index_base"]
    return model


def _as_bits(rows: Indices) -> NDArray[np.uint8]:
    return np.packbits(np.bincount(rows).astype(bool))


def _drop_unknown_params(params: dict[str, Any], names: Container[str]) -> dict[str, Any]:
    if unknown := [name for name in params if name not in names]:
        warn(
            f"The parameters {unknown} are from a newer release, and are ignored. The fitted "
            "model is loaded in full."
        )
    return {name: value for name, value in params.items() if name in names}


def _serialize_path(path: SVMPath) -> dict[str, Any]:
    state = {name: getattr(path, name) for name in PATH_FIELDS}
    state["triggers"] = [[list(map(list, model)) for model in row] for row in path.triggers]
    return {"kind": "SVMPath", "state": state}


def _build_path(state: dict[str, Any], index_base: int | None) -> SVMPath:
    triggers = [[[Trigger(*t[:2]) for t in model] for model in row] for row in state["triggers"]]
    fields = {name: state[name] for name in PATH_FIELDS}
    path = SVMPath(triggers=triggers, index_base=index_base, **fields)
    check_path(path)
    return path
