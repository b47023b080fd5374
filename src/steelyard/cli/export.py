"""`steelyard export`."""

from pathlib import Path
from typing import Annotated

import typer

from steelyard.cli.options import Json, Model, Quiet

_INPUTS_SHOWN = 40


def export(
    model: Model,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.onnx", help="The file to write.")
    ],
    float32: Annotated[
        bool, typer.Option("--float32", help="Take numbers as float32, not float64.")
    ] = False,
    matrix: Annotated[
        bool, typer.Option("--matrix", help="Take a table of numbers as one input, X.")
    ] = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Write a model as ONNX, with its calibration and decision rule, and list its inputs.

    Models of tables and of feature matrices can be exported; models that read text cannot.

    \b
    Examples:
      steelyard export fraud.steelyard -o fraud.onnx
      steelyard export fraud.steelyard -o fraud.onnx --matrix --float32
    """

    from steelyard.archive.model_file import load
    from steelyard.cli.console import say, session, show, show_json
    from steelyard.export.onnx_file import export_onnx
    from steelyard.report.terminal import table
    from steelyard.runtime import progress
    from steelyard.runtime.output import check_output

    check_output(output, [model])
    with session(quiet), progress.task("Exporting"):
        inputs = export_onnx(load(model), output, float32=float32, matrix=matrix)
    if as_json:
        show_json({"inputs": inputs})
        return
    rows = list(inputs.items())[:_INPUTS_SHOWN]
    if more := len(inputs) - len(rows):
        rows.append((f"and {more:,} more", ""))
    show(table(["Input", "Type"], rows, n_names=2))
    if not quiet:
        say(f"Wrote {output}.")
