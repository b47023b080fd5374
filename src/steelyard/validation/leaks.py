"""The leak check: what in the rows would flatter a held-out figure, and the groups that stop it."""

import shlex
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.roles import Role
from steelyard.features.parsed import Parsed
from steelyard.features.row_keys import Keys
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.errors import quoted
from steelyard.validation.appended import find_appended
from steelyard.validation.by_class import screening_rows
from steelyard.validation.columns import Column, column_of, columns_of, sample_rows
from steelyard.validation.combinations import likely_combinations
from steelyard.validation.distinct import Distinct
from steelyard.validation.entities import combined_entities, entity_groups, may_name_entities
from steelyard.validation.groups import (
    Groups,
    find_copies,
    first_rows,
    joined,
    linked,
    numbered,
)
from steelyard.validation.near_copies import near_rows
from steelyard.validation.off_grid import find_off_grid
from steelyard.validation.oversampled import find_oversampled
from steelyard.validation.prefixes import name_classes, prefixes_of
from steelyard.validation.recordings import label_runs, move_slowly
from steelyard.validation.twins import Probes, find_twins

_FEWEST_ROWS = 30
_LONGEST_CHAIN = 0.5
_GAIN_FROM_RUNS = 0.1


@dataclass(frozen=True)
class Leak:
    """One finding of the leak check.

    Attributes
    ----------
    kind : str
        "leaky_columns", "serial_numbers", "entity", "interpolated", "near_copies", "copies" or
        "training_rows".
    columns : list of str
    message : str
        What was found, and what was done about it.
    """

    kind: str
    columns: list[str]
    message: str

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def adding(self, sentence: str) -> "Leak":
        return replace(self, message=f"{self.message} {sentence}")


@dataclass(eq=False)
class LeakCheck:
    """Each array has an entry for every row that was checked."""

    keys: Keys
    natural: NDArray[np.bool_]
    """The rows that new data will repeat too."""

    records: Groups
    """Copies and near copies, and the user's groups."""

    groups: Groups
    """The records, joined by entity."""

    interpolated: NDArray[np.bool_]
    leaks: list[Leak] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """What is no leak, but decides how rows are split."""

    entities: list[str] = field(default_factory=list)
    """The columns that each name an entity alone, and so could be given as the group."""

    prefixed: dict[str, int] = field(default_factory=dict)
    """The columns in which the start of a value names an entity, and how many parts that has."""

    @property
    def notes(self) -> list[str]:
        """What was done to the rows, which is said even where no findings are shown."""
        changes = ("serial_numbers", "interpolated")
        return self.remarks + [leak.message for leak in self.leaks if leak.kind in changes]

    def columns(self, kind: str) -> list[str]:
        return [name for leak in self.leaks if leak.kind == kind for name in leak.columns]


# Huge and infinite values are allowed in a table, and simply match no pattern.
@np.errstate(over="ignore", invalid="ignore")
def check_leaks(
    parsed: Parsed,
    keys: Keys,
    codes: Integers,
    named: Groups | None = None,
    identifiers: Mapping[str, Floats] | None = None,
    known_entities: bool = False,
    written: Mapping[str, Any] | None = None,
) -> LeakCheck:
    """``parsed`` has no ID columns: ``identifiers`` has them as numbers, ``written`` as given."""
    copies, natural = find_copies(keys, codes, parsed, named)
    check = LeakCheck(keys, natural, copies, copies, np.zeros(len(codes), bool))
    _describe_copies(check)
    if named is not None:
        check.records = joined(named, copies)
    check.groups = check.records
    if len(codes) < _FEWEST_ROWS:
        return check
    columns, firsts = columns_of(parsed), first_rows(copies)
    distinct = Distinct(parsed, columns, codes, copies, np.arange(len(codes)))
    distinct = distinct.at(firsts[~natural[firsts]])
    if len(distinct.rows) >= _FEWEST_ROWS:
        _find_made_rows(check, distinct)
        distinct = distinct.at(np.flatnonzero(~check.interpolated[distinct.rows]))
    if len(distinct.rows) >= _FEWEST_ROWS and (
        near := near_rows(distinct.parsed, distinct.every_column, distinct.own_codes)
    ):
        but = quoted(near.columns) if near.columns else "a few cells"
        _join(check, distinct.spread(near.groups), near.columns, f"repeat another in all but {but}")
    if not known_entities:
        given = (identifiers or {}).items()
        ids = [column_of(name, Role.ID, it, sample_rows(len(it))) for name, it in given]
        _find_entities(check, ids + columns, written or {}, codes)
    if len(distinct.rows) >= _FEWEST_ROWS:
        _find_twins(check, distinct, known_entities, named is None)
    check.leaks.reverse()
    return check


def _describe_copies(check: LeakCheck) -> None:
    if n_copies := len(check.keys) - int(check.records.max()) - 1:
        message = f"{n_copies:,} row(s) repeat an earlier one. Copies are held out together."
        check.leaks.append(Leak("copies", [], message))
    if check.natural.all():
        check.remarks.append(
            "The columns allow few distinct rows, which new data will repeat too. "
            "Identical rows are therefore split freely."
        )
    elif n_common := int(check.natural.sum()):
        check.remarks.append(
            f"{n_common:,} row(s) are blank or hold a very common value, so they are not copies "
            "of one record, and are split freely."
        )


def _find_made_rows(check: LeakCheck, distinct: Distinct) -> None:
    codes, rows, sizes = distinct.own_codes, distinct.rows, np.bincount(distinct.codes)
    if (appended := find_appended(distinct.every_column, codes, sizes)).any():
        # Later rows that were rounded back onto a real one go too.
        starts = np.full(len(sizes), len(distinct.codes))
        np.minimum.at(starts, codes[appended], rows[appended])
        check.interpolated = np.arange(len(distinct.codes)) >= starts[distinct.codes]
    else:
        made = find_off_grid(distinct.columns, codes, sizes)
        rest, raised = distinct.at(np.flatnonzero(~made)), np.unique(codes[made])
        for part in rest.parts:
            found = find_oversampled(part, rest.own_codes, raised)
            made[rows.searchsorted(rest.rows[found.made])] = True
            if found.doubtful.size:
                sets = rest.spread(linked(found.doubtful[0], found.doubtful[1], len(rest.rows)))
                _join(check, sets, [], "may have been made from another")
        if not made.any():
            return
        check.interpolated = np.isin(distinct.copies, distinct.copies[rows[made]])
    message = (
        f"{check.interpolated.sum():,} row(s) were made from others of their class, as "
        "oversampling makes them. They are left out: oversample only inside a training part."
    )
    check.leaks.append(Leak("interpolated", [], message))


def _join(check: LeakCheck, sets: Groups, names: list[str], how: str) -> None:
    groups = joined(check.groups, sets)
    count = int(check.groups.max() - groups.max())
    if count and not _chains(check, groups):
        check.records, check.groups = joined(check.records, sets), groups
        message = f"{count:,} row(s) {how}. Near copies are held out together."
        check.leaks.append(Leak("near_copies", names, message))


def _chains(check: LeakCheck, groups: Groups) -> bool:
    most = max(_LONGEST_CHAIN * len(groups), np.bincount(check.groups).max())
    return bool(np.bincount(groups).max() > most)


def _find_twins(check: LeakCheck, distinct: Distinct, known: bool, ungrouped: bool) -> None:
    codes, rows = distinct.own_codes, distinct.rows
    runs = label_runs(codes, check.groups[rows]) if ungrouped and not known else None
    measured = [it for it in distinct.every_column if it.is_measured]
    if not measured and not distinct.parsed.raw.terms:
        # A designed experiment lists its settings in order, which also makes runs of like rows.
        runs = None
    if runs is not None and move_slowly(measured, codes, runs):
        _join_runs(check, distinct, runs)
        runs = None
    for names, space in distinct.spaces():
        probes = Probes.of(space, codes)
        # The fewer the runs, the more a gain may be luck.
        if runs is not None and probes.gain_from(runs, check.groups[rows]) >= max(
            _GAIN_FROM_RUNS, (runs[-1] + 1) ** -0.5
        ):
            _join_runs(check, distinct, runs)
            runs = None
        if (sets := find_twins(space, probes, codes, check.groups[rows], known)) is not None:
            how = "share much of their text with another" if names else "are very close to another"
            _join(check, distinct.spread(sets), names, f"{how}, and share its label")


def _join_runs(check: LeakCheck, distinct: Distinct, runs: Groups) -> None:
    how = (
        f"follow a like row of the same label, in {runs[-1] + 1:,} runs, as in a recording. If a "
        "column names the recording, pass it as --group"
    )
    _join(check, distinct.spread(runs), [], how)


def _find_entities(
    check: LeakCheck, columns: list[Column], written: Mapping[str, Any], codes: Integers
) -> None:
    real = np.flatnonzero(~check.interpolated) if check.interpolated.any() else slice(None)
    columns, own = [replace(it, values=it.values[real]) for it in columns], codes[real]
    screened = screening_rows(own)

    def join(found: Groups | None, names: list[str], subject: str, advice: str = "") -> bool:
        if found is None:
            return False
        entities = -1 - np.arange(len(codes))
        entities[real] = found
        if _chains(check, groups := joined(check.groups, numbered(entities))):
            return False
        check.groups = groups
        message = (
            f"Rows {subject} share a label, so they are held out together, and the figures are for "
            f"new values of it. Pass {advice}--known-entities if the same values will come again."
        )
        check.leaks.append(Leak("entity", names, message))
        return True

    def named_by(column: Column) -> Groups | None:
        if not may_name_entities(column, own, screened):
            return None
        return entity_groups(column, own, check.groups[real])

    # Names come first, so that a patient is found before the patient's weight is.
    for column in sorted(columns, key=lambda it: it.role not in (Role.ID, Role.CATEGORY)):
        advice = f"--group {shlex.quote(column.name)} if that is the use, or "
        if join(named_by(column), [column.name], f"with the same {column.name!r}", advice):
            check.entities.append(column.name)
    for name in [name for name in written if name not in check.entities]:
        for n_parts, example, prefixes in prefixes_of(written[name]):
            found = named_by(column_of(name, Role.ID, prefixes[real], screened))
            subject = f"with the same start of {name!r}, such as {example[-60:]!r},"
            if found is not None and not name_classes(found, own) and join(found, [name], subject):
                check.prefixed[name] = n_parts
                break
    # Where the columns allow few rows, any combination of them has repeats that agree.
    for combination in likely_combinations(columns, own) if check.natural.mean() < 0.5 else ():
        names = [it.name for it in combination]
        found = combined_entities(combination, own, check.groups[real], screened)
        if join(found, names, f"with the same combination of {quoted(names)}"):
            break
