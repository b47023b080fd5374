"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="A table file, a folder with one subfolder of text files per class, or - for stdin.",
    ),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
Label = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of classes.")]
Labels = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN",
        help="The column of classes. For several labels a row, repeat it for each 0/1 column.",
    ),
]
LabelSeparator = Annotated[
    str | None,
    typer.Option(metavar="TEXT", help="What stands between the labels of a row, such as ';'."),
]
Weight = Annotated[str | None, typer.Option(metavar="COLUMN", help="A column of row weights.")]
Group = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Keep rows that share this value on one side of a split."),
]
KnownEntities = Annotated[
    bool,
    typer.Option(
        "--known-entities", help="New rows will be of the same patients, customers or the like."
    ),
]
Time = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Train on earlier rows, and test on later ones."),
]
Gap = Annotated[
    str | None,
    typer.Option(metavar="SPAN", help="With --time: leave this out for late labels, as in 7d."),
]
Repeats = Annotated[int, typer.Option(metavar="N", help="Shuffle and split N times.")]
Seed = Annotated[
    int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Same seed, same result.")
]
Embeddings = Annotated[
    str | None,
    typer.Option(
        metavar="auto|NAME|FOLDER",
        help="Add a pretrained model's vectors to the words of texts. May download it.",
    ),
]
Jobs = Annotated[int, typer.Option(metavar="N", help="How many cores to use; -1 is all.")]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write a self-contained report.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]
Details = Annotated[bool, typer.Option("--details", help="Show every class and figure.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress or notes.")]


def as_list(option: Any) -> list[Any]:
    return option if isinstance(option, list) else [option] if option else []
