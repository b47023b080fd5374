"""The rows of a file against a saved model's profile, a batch at a time."""

from steelyard.archive.model_file import load
from steelyard.cells.options import ReadOptions
from steelyard.monitoring.drift import Drift
from steelyard.runtime import progress
from steelyard.runtime.output import PathLike
from steelyard.runtime.threads import one_ahead
from steelyard.workflows.model_inputs import batches_for, parsed_batch, schema_of_model


def monitor_file(model_path: PathLike, path: PathLike, options: ReadOptions) -> Drift:
    model = load(model_path)
    schema_of_model(model)
    with progress.task("Comparing rows with the training rows"):
        batches = one_ahead(batches_for(model, path, options))
        drift: Drift = model.drift(parsed_batch(model, X) for _, X in batches)
    return drift
