"""A fitted classifier as an ONNX file."""

import importlib.util
import json
from typing import Any

import numpy as np

from steelyard.archive.state import is_usable
from steelyard.base.classifier import Classifier
from steelyard.decisions.classifier import DecidingClassifier, abstains
from steelyard.runtime.errors import InputError
from steelyard.runtime.limits import check_limit
from steelyard.runtime.output import PathLike, atomic_output, check_output

_MOST_BYTES = 2**31 - 1


def export_onnx(
    model: Any, path: PathLike, *, float32: bool = False, matrix: bool = False
) -> dict[str, str]:
    """Write a model of a table or a matrix as ONNX, with its calibration and decision rule.

    The outputs are ``label`` and ``probabilities``, and with ``max_error`` also ``abstained``.
    Returns the type and shape of each input.

    Parameters
    ----------
    float32 : bool
        Take numbers as float32 in place of float64. Thresholds stay float64.
    matrix : bool
        For a table of numbers: take one matrix ``X`` in place of an input per column.
    """
    if importlib.util.find_spec("onnx") is None:
        raise InputError("Export needs the onnx package: pip install 'steelyard[onnx]'.")
    from steelyard.export.crossed import crossed_probabilities
    from steelyard.export.graph import Graph
    from steelyard.export.inputs import read_inputs
    from steelyard.export.models import abstentions, answers, not_ours, probabilities

    probabilities.register(crossed_probabilities)
    check_output(path)
    if hasattr(model, "labels_at"):
        raise InputError("The ONNX graph gives one label a row, so it cannot hold this model.")
    if not isinstance(model, Classifier):
        raise not_ours(model)
    if not is_usable(model):
        raise InputError(f"This {type(model).__name__} is not fitted. Call fit before export.")
    if not hasattr(model, "encoder_"):
        raise not_ours(model.estimator_)
    graph = Graph()
    rows = read_inputs(graph, model.encoder_, np.float32 if float32 else np.float64, matrix)
    chances = probabilities(model, rows)
    codes = answers(model, rows, chances)
    classes = model.classes_.tolist()
    labels = graph.constant(classes, object if isinstance(classes[0], str) else type(classes[0]))
    graph.output("label", labels.apply("Gather", codes.columns(0)))
    graph.output("probabilities", chances, len(classes))
    if isinstance(model, DecidingClassifier) and abstains(model):
        graph.output("abstained", abstentions(model, chances, codes))
    metadata = {"classes": classes, "columns": model.encoder_.schema.needed}
    exported = graph.finish({name: json.dumps(value) for name, value in metadata.items()})
    check_limit(exported.ByteSize(), _MOST_BYTES, "bytes to export", "Train fewer or lower trees.")
    with atomic_output(path) as stream:
        stream.write(exported.SerializeToString())
    return graph.inputs
