"""The CSV of every run, which is also what an interrupted experiment resumes from."""

from pathlib import Path

import polars as pl

from steelyard.files.writers import write_table
from steelyard.paper.plan import Run, Treatment
from steelyard.paper.results import Figures
from steelyard.runtime.errors import InputError

_KEY = ("repeat", *Run._fields)


class Ledger:
    """``identity`` is what must not change between sittings: the corpus, seed and forest."""

    def __init__(self, path: Path, identity: dict[str, str]) -> None:
        self._path, self._identity = path, identity
        self.figures: dict[tuple[int, Run], Figures] = {}
        if path.exists():
            try:
                self._read()
            except (pl.exceptions.PolarsError, KeyError, TypeError, ValueError) as error:
                why = error if isinstance(error, InputError) else "is not a table of its runs"
                raise InputError(
                    f"The experiment cannot resume: {path} {why}. Name another output folder."
                ) from None

    def add(self, repeat: int, run: Run, figures: Figures) -> None:
        """The file is replaced whole, so a kill at any moment loses one run at most."""
        self.figures[repeat, run] = figures
        table = pl.DataFrame(
            [
                {"repeat": repeat, **run._asdict(), "method": run.method.value, **measured}
                for (repeat, run), measured in self.figures.items()
            ],
            infer_schema_length=None,
        )
        identity = [pl.lit(value).alias(name) for name, value in self._identity.items()]
        write_table([table.fill_nan(None).with_columns(identity)], self._path)

    def _read(self) -> None:
        table = pl.read_csv(self._path.read_bytes(), infer_schema=False)
        table.select(*_KEY, *self._identity)  # Raises for a table of anything else.
        for row in table.iter_rows(named=True):
            for name, value in self._identity.items():
                if row.pop(name) != value:
                    raise InputError(f"was made with another value of {name}")
            repeat, size, ratio, method, threshold, target, step = map(row.pop, _KEY)
            run = Run(int(size), int(ratio), Treatment(method), float(threshold), target, step)
            figures = {name: float(cell) for name, cell in row.items() if cell}
            self.figures[int(repeat), run] = figures
