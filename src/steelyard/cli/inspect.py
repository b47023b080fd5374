"""`steelyard inspect`."""

from steelyard.cells.options import ReadOptions
from steelyard.cli.multilabel import or_multilabel
from steelyard.cli.options import Data, Json, Label, Quiet
from steelyard.cli.reading import reads_files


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

    \b
    Examples:
      steelyard inspect payments.csv --label fraud
      steelyard inspect payments.xlsx --label fraud --role zip=category --json
      steelyard inspect news/ --encoding gb18030
    """
    from steelyard.cli.console import session, show, show_json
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
