"""`steelyard inspect`."""

from steelyard.cells.options import ReadOptions
from steelyard.cli.multilabel import or_multilabel
from steelyard.cli.options import Data, Json, Label, Quiet
from steelyard.cli.reading import reads_files
from steelyard.runtime.errors import InputError


@reads_files
@or_multilabel
def inspect(
    data: Data,
    label: Label = None,
    json: Json = False,
    quiet: Quiet = False,
    *,
    options: ReadOptions,
) -> None:
    """Show how DATA is read, how unequal its classes are, and what could mislead a model.

    If DATA is a model file, show its columns, classes, goal, training figures and version.

    \b
    Examples:
      steelyard inspect payments.csv --label fraud
      steelyard inspect payments.xlsx --label fraud --role zip=category --json
      steelyard inspect news/ --encoding gb18030
      steelyard inspect fraud.steelyard
    """
    from steelyard.cli.console import session, show, show_json
    from steelyard.workflows.model_inspection import inspect_model, is_model_file

    if is_model_file(data):
        from steelyard.report.monitoring import model_view

        if label or options.flags():
            raise InputError(
                f"{data} is a model. Leave out --label and the options for data files."
            )
        with session(quiet):
            model = inspect_model(data)
        if json:
            show_json(model.to_dict())
        else:
            show(model_view(model))
        return

    from steelyard.workflows.inspection import inspect_file

    with session(quiet):
        inspection = inspect_file(data, label, options)
    if json:
        show_json(inspection.to_dict())
    else:
        from steelyard.report.inspection import inspection_view
        from steelyard.runtime.printable import printable

        show(inspection_view(inspection))
        print(printable(inspection.next_command))
