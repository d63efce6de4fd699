"""`sifs-rs export`."""

from argparse import Namespace
from importlib import import_module

from .._files.liblinear import write_liblinear
from .._model.link import get_calibration
from .._training.base import Trainer
from . import inputs, outputs
from .arguments import UsageError


def run(arguments: Namespace) -> None:
    outputs.check_outputs(arguments)
    inferred_format = "onnx" if arguments.output.lower().endswith(".onnx") else "liblinear"
    is_onnx = (arguments.format or inferred_format) == "onnx"
    model = inputs.load_model(arguments.model, as_estimator=is_onnx)
    write = _export_onnx if is_onnx else _export_liblinear
    write(model, arguments.output)


def _export_liblinear(model: Trainer, output: str) -> None:
    with outputs.open_output(output) as stream:
        write_liblinear(model, stream)
    if inputs.get_index_base(model) == 0:
        outputs.print_note(
            "the training file counted from 0: add 1 to each index of LIBLINEAR's input"
        )
    if get_calibration(model):
        outputs.print_note(
            "LIBLINEAR's format cannot store the calibration, which is omitted: its "
            "probabilities would differ"
        )
    options = model._fitted_options
    if options["loss"] == "logistic" and options["multi_class"] == "joint":
        outputs.print_note(
            "LIBLINEAR will predict the same classes, but its probabilities would differ: it "
            "normalises a sigmoid for each class, and this model's are a softmax"
        )


def _export_onnx(model: Trainer, output: str) -> None:
    try:
        import_module("..onnx", __package__)
    except ImportError as error:
        raise UsageError(error) from None
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import FloatTensorType

    rows = [("X", FloatTensorType([None, model.n_features_in_]))]
    options = None if model._classes is None else {"zipmap": False}
    graph = to_onnx(model, name=type(model).__name__, initial_types=rows, options=options)
    with outputs.open_output(output) as stream:
        stream.write(graph.SerializeToString())
    if getattr(model, "index_base_", 0) == 1:
        outputs.print_note(
            "the training file counted from 1: its index 1 is column 0 of the input X"
        )
