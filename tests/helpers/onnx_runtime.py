"""Running an ONNX graph."""

import onnx
import onnxruntime


def run_onnx(graph, rows):
    onnx.checker.check_model(graph, full_check=True)
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": rows})
