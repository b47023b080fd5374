"""`steelyard monitor`."""

import typer

from steelyard.cells.options import ReadOptions
from steelyard.cli.options import Data, Json, Model, Quiet, Report
from steelyard.cli.reading import reads_files
from steelyard.runtime.output import check_outputs

_ALARM_STATUS = 3


@reads_files
def monitor(
    model: Model,
    data: Data,
    report: Report = None,
    json: Json = False,
    quiet: Quiet = False,
    *,
    options: ReadOptions,
) -> None:
    """Compare the rows of DATA with a model's training rows. No labels are needed.

    Exits with 3 if there is an alarm. DATA may be larger than memory.

    \b
    Examples:
      steelyard monitor fraud.steelyard today.csv
      steelyard monitor fraud.steelyard today.csv --json --report today.html
    """
    check_outputs([report], [model, data])
    from steelyard.cli.console import session, show, show_json
    from steelyard.report.monitoring import drift_sections, drift_view
    from steelyard.workflows.monitoring import monitor_file

    with session(quiet):
        drift = monitor_file(model, data, options)
        if report:
            from steelyard.report.page import write_sections

            title = "Monitoring" if str(data) == "-" else f"Monitoring {data.resolve().name}"
            subtitle = f"Compared with the training rows of {model.name}"
            write_sections(report, title, subtitle, drift_sections(drift))
    if json:
        show_json(drift.to_dict())
    else:
        show(drift_view(drift))
    if drift.alarms:
        raise typer.Exit(_ALARM_STATUS)
