"""Importing this module lets skl2onnx convert the estimators. It needs the `onnx` extra.

A graph reads only the columns that have weight. A classifier gives its labels, and then its
probabilities or, lacking those, its scores. A model that was fitted with an offset has a second
input, `offset`, of shape (rows, 1).

Examples
--------
>>> from skl2onnx import to_onnx
>>> from sklearn.datasets import load_iris
>>> import sifs_rs.onnx
>>> X, y = load_iris(return_X_y=True)
>>> model = sifs_rs.SparseSVC().fit(X, y)
>>> graph = to_onnx(model, X[:1])
>>> content = graph.SerializeToString()
"""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp

from ._estimators.base import SparseModel
from ._estimators.classifier import Classifier
from ._estimators.stability import StabilitySelector
from ._estimators.svc import SparseSVC, SparseSVCCV
from ._estimators.svr import SparseSVR, SparseSVRCV
from ._validation.columns import take_columns

try:
    with warnings.catch_warnings():
        # skl2onnx imports a module that scikit-learn has deprecated.
        warnings.filterwarnings("ignore", ".*enable_iterative_imputer")
        from onnx import helper, numpy_helper
        from skl2onnx import update_registered_converter
        from skl2onnx._parse import _apply_zipmap, _parse_sklearn_simple_model
        from skl2onnx.common import data_types as types
except ImportError as cause:
    if isinstance(cause, ModuleNotFoundError) and cause.name in ("onnx", "skl2onnx"):
        raise ImportError("ONNX needs skl2onnx: install sifs-rs with its `onnx` extra") from None
    raise ImportError(
        f"skl2onnx cannot be imported, and may not match the installed onnx: {cause}"
    ) from cause

__all__: list[str] = []

# The maximum size of a protobuf message, less a margin for the rest of the graph.
_MAX_BYTES = 2**31 - 2**24


class _Graph:
    """Adds nodes whose inputs are names or constants, and returns the name of each output."""

    def __init__(self, scope: Any, operator: Any, container: Any) -> None:
        self.scope = scope
        self.container = container
        self.input, *self.offsets = operator.inputs
        is_double = isinstance(self.input.type, types.DoubleTensorType)
        self.real = np.dtype(np.float64 if is_double else np.float32)

    def __call__(
        self, kind: str, *inputs: Any, output_variable: Any = None, **attributes: Any
    ) -> str:
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output: str = (
            output_variable.full_name
            if output_variable
            else self.scope.get_unique_variable_name(kind.lower())
        )
        name = self.scope.get_unique_operator_name(kind)
        self.container.add_node(kind, names, [output], name=name, **attributes)
        return output

    def cast(self, name: str, dtype: Any, output_variable: Any = None) -> str:
        return self(
            "Cast",
            name,
            output_variable=output_variable,
            to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)),
        )

    def _add_constant(self, values: Any) -> str:
        array = np.asarray(values)
        name = self.scope.get_unique_variable_name("constant")
        if array.dtype.kind == "f":
            array = array.astype(self.real, copy=False)
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        # Numbers are stored as raw bytes, since a list would take eight times the memory.
        is_text = array.dtype.kind == "O"
        content = array.ravel().tolist() if is_text else numpy_helper.from_array(array)
        self.container.add_initializer(name, kind, array.shape, content)
        return str(name)

    def add_scores(self, model: SparseModel, output_variable: Any = None) -> str:
        used = model.get_support(indices=True)
        if len(used) == 0:
            used = np.zeros(1, np.intp)
        if (size := self.real.itemsize * len(used) * len(model.intercept_)) > _MAX_BYTES:
            raise ValueError(
                f"the weights of the columns in use would take {size / 1e9:.1f} GB as a dense "
                "table, and ONNX allows 2: use a larger beta"
            )
        table = take_columns(sp.csr_array(model._coefs), used).astype(self.real).T.toarray("C")
        columns = self("Gather", self.input.full_name, used.astype(np.int64), axis=1)
        product = self("MatMul", self.cast(columns, self.real), table)
        for offset in self.offsets:
            column = self("Reshape", offset.full_name, np.array([-1, 1], np.int64))
            product = self("Add", product, self.cast(column, self.real))
        return self("Add", product, model.intercept_, output_variable=output_variable)


def _get_option(scope: Any, model: Classifier, name: str) -> bool:
    return bool(scope.get_options(model, {name: False})[name])


def _encode_labels(scope: Any, model: Classifier) -> Any:
    classes = model.classes_
    if _get_option(scope, model, "nocl"):
        return np.arange(len(classes), dtype=np.int64)
    if classes.dtype.kind in "biuf" and abs(classes.astype(float)).max() < 2**63:
        return classes.astype(np.int64)
    if not all(isinstance(label, str) for label in classes):
        raise ValueError(
            f"ONNX labels must be strings or 64-bit integers, but the model has {classes}"
        )
    return np.array([label.encode() for label in classes], object)


def _convert_classifier(scope: Any, operator: Any, container: Any) -> None:
    model = operator.raw_operator
    graph = _Graph(scope, operator, container)
    scores = graph.add_scores(model)
    label, second = operator.outputs[:2]
    if _get_option(scope, model, "output_class_labels"):
        graph("Identity", _encode_labels(scope, model), output_variable=operator.outputs[2])

    def expand_binary(values: str) -> str:
        is_binary = len(model.intercept_) == 1
        return graph("Concat", graph("Neg", values), values, axis=1) if is_binary else values

    if model._multilabel:
        graph.cast(graph("Greater", scores, 0.0), np.int64, label)
    else:
        class_indices = graph("ArgMax", expand_binary(scores), axis=1, keepdims=0)
        graph("Gather", _encode_labels(scope, model), class_indices, output_variable=label)
    if model._link is None or _get_option(scope, model, "raw_scores"):
        graph("Identity", expand_binary(scores), output_variable=second)
        return
    slopes, offsets = model._link.coefs.T
    logits = expand_binary(graph("Add", graph("Mul", scores, slopes), offsets))
    if model._link.is_softmax:
        graph("Softmax", logits, axis=1, output_variable=second)
        return
    # As logarithms, since every class's sigmoid may underflow.
    tail = graph("Log", graph("Add", graph("Exp", graph("Neg", graph("Abs", logits))), 1.0))
    logs = graph("Sub", graph("Min", logits, 0.0), tail)
    if model._multilabel:
        graph("Exp", logs, output_variable=second)
    else:
        graph("Softmax", logs, axis=1, output_variable=second)


def _convert_regressor(scope: Any, operator: Any, container: Any) -> None:
    _Graph(scope, operator, container).add_scores(operator.raw_operator, operator.outputs[0])


def _convert_selector(scope: Any, operator: Any, container: Any) -> None:
    graph = _Graph(scope, operator, container)
    selected = operator.raw_operator.get_support(True)
    columns = graph("Gather", graph.input.full_name, selected.astype(np.int64), axis=1)
    graph.cast(columns, graph.real, operator.outputs[0])


def _set_shapes(operator: Any) -> None:
    model = operator.raw_operator
    input_type = operator.inputs[0].type
    input_count = 2 if getattr(model, "_requires_offset", False) else 1
    if len(operator.inputs) != input_count or len(input_type.shape) != 2:
        raise ValueError(
            "a sifs-rs model takes one input of shape (rows, features), and a second only if it "
            "was fitted with an offset"
        )
    if input_type.shape[1] not in (None, model.n_features_in_):
        raise ValueError(
            f"X has {input_type.shape[1]} features, but the model has {model.n_features_in_}"
        )
    n_rows = input_type.shape[0]
    width = 1
    if isinstance(model, StabilitySelector):
        width = int(model.get_support().sum())
    elif isinstance(model, Classifier):
        width = len(model.classes_)
        is_text = _encode_labels(operator.scope_inst, model).dtype.kind == "O"
        kind = types.StringTensorType if is_text else types.Int64TensorType
        operator.outputs[0].type = kind([n_rows, width] if model._multilabel else [n_rows])
        for class_labels in operator.outputs[2:]:
            class_labels.type = kind([width])
    real = (
        type(input_type)
        if isinstance(input_type, types.DoubleTensorType)
        else types.FloatTensorType
    )
    operator.outputs[1 if isinstance(model, Classifier) else 0].type = real([n_rows, width])


def _parse_model(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    inputs = list(inputs)
    if model._requires_offset and len(inputs) == 1:
        is_double = isinstance(inputs[0].type, types.DoubleTensorType)
        real = types.DoubleTensorType if is_double else types.FloatTensorType
        inputs.append(scope.declare_local_input("offset", real([None, 1])))
        inputs[-1].init_status(is_root=True)
    return _parse_sklearn_simple_model(scope, model, inputs, custom_parsers=custom_parsers)


def _parse_classifier(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    """As for scikit-learn's own, only the probabilities of classes become a list of dicts."""
    _encode_labels(scope, model)
    outputs = _parse_model(scope, model, inputs, custom_parsers)
    zipmap = scope.get_options(model, {"zipmap": True})["zipmap"]
    if zipmap and model._link is not None and not model._multilabel:
        if _get_option(scope, model, "output_class_labels"):
            raise RuntimeError("the option output_class_labels needs the option zipmap=False")
        if zipmap == "columns":
            return _apply_zipmap(zipmap, scope, model, inputs[0].type, outputs)
        # The operator ZipMap takes only single precision.
        cast = scope.declare_local_operator("SklearnCast")
        cast.inputs.append(outputs[1])
        single = scope.declare_local_variable("float_probabilities", types.FloatTensorType())
        cast.outputs.append(single)
        return _apply_zipmap(zipmap, scope, model, types.FloatTensorType(), [outputs[0], single])
    if _get_option(scope, model, "output_class_labels"):
        # skl2onnx's own node would treat float and narrow integer labels as text. This type is a
        # placeholder, which `_set_shapes` replaces.
        outputs.append(scope.declare_local_variable("class_labels", types.Int64TensorType()))
    return outputs


def _register_converter(estimator_type: type, convert: Any, **registration: Any) -> None:
    update_registered_converter(
        estimator_type, f"Sifs{estimator_type.__name__}", _set_shapes, convert, **registration
    )


_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "raw_scores": [True, False],
    "nocl": [True, False],
    "output_class_labels": [False, True],
}
_register_converter(SparseSVC, _convert_classifier, parser=_parse_classifier, options=_OPTIONS)
_register_converter(SparseSVCCV, _convert_classifier, parser=_parse_classifier, options=_OPTIONS)
_register_converter(SparseSVR, _convert_regressor, parser=_parse_model)
_register_converter(SparseSVRCV, _convert_regressor, parser=_parse_model)
_register_converter(StabilitySelector, _convert_selector)
