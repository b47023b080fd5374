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
from steelyard.validation.columns import Column, column_of, columns_of, vector_columns
from steelyard.validation.entities import entity_groups, may_name_entities
from steelyard.validation.groups import (
    Groups,
    apart,
    find_copies,
    first_rows,
    joined,
    linked,
    numbered,
)
from steelyard.validation.near_copies import near_rows, near_texts
from steelyard.validation.oversampled import find_oversampled
from steelyard.validation.prefixes import name_classes, prefixes_of
from steelyard.validation.recordings import recordings
from steelyard.validation.serials import is_named_as_measure

_FEWEST_ROWS = 30
_LONGEST_CHAIN = 0.5
_LONG_VECTOR = 16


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

    prefixed: list[str] = field(default_factory=list)
    """The entity columns in which only the start of each value names the entity."""

    def columns(self, kind: str) -> list[str]:
        return [name for leak in self.leaks if leak.kind == kind for name in leak.columns]

    @property
    def entities(self) -> list[str]:
        return self.columns("entity")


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
    columns = columns_of(parsed) if len(codes) >= _FEWEST_ROWS else []
    firsts = first_rows(copies)
    if len(firsts := firsts[~natural[firsts]]) >= _FEWEST_ROWS:
        if len(firsts) == len(codes):
            _find_derived(check, parsed, columns, codes, firsts)
        else:
            distinct = parsed.take(firsts)
            _find_derived(check, distinct, columns_of(distinct), codes, firsts)
    if named is not None:
        check.records = joined(named, check.records)
    check.groups = check.records
    if not known_entities:
        given = (identifiers or {}).items()
        columns = [column_of(name, Role.ID, ids, slice(None)) for name, ids in given] + columns
        _find_entities(check, columns, codes)
        if len(codes) >= _FEWEST_ROWS:
            _find_prefixes(check, written or {}, codes)
        if named is None:
            _find_recordings(check, columns, codes)
    check.leaks.reverse()
    return check


def serial_leak(names: list[str], set_aside: bool) -> Leak:
    subject = "Column {} numbers" if len(names) == 1 else "Columns {} number"
    done = (
        "Such a column is set aside as an ID. To learn from it, give it the role 'number'."
        if set_aside
        else "Such a column is blanked for cross-validation. Drop it before you fit."
    )
    message = f"{subject.format(quoted(names))} the rows, whose order follows the label. {done}"
    return Leak("serial_numbers", names, message)


def entities_to_set_aside(parsed: Parsed, entities: list[str]) -> list[str]:
    """The names and whole numbers among them: a model learns those by heart, to no use on new ones.

    A measurement or a date that marks an entity may still say something of a new one.
    """
    sources, dense = parsed.schema.sources, parsed.raw.dense
    names = [
        name
        for name in entities
        if name not in parsed.stated
        and (role := parsed.roles.get(name)) in (Role.CATEGORY, Role.NUMBER)
        and not (role is Role.NUMBER and is_named_as_measure(name))
        and not np.nansum(dense[:, sources.index(name)] % 1)
    ]
    return names if len(names) < parsed.raw.n_features else []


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


def _find_derived(
    check: LeakCheck, distinct: Parsed, columns: list[Column], codes: Integers, rows: Integers
) -> None:
    """Near copies and interpolated rows, among the first ``rows`` of the sets of copies."""
    all_codes, codes = codes, codes[rows]
    copies, vectors = check.records, vector_columns(distinct)
    long = [it for it in vectors.values() if len(it) >= _LONG_VECTOR]
    columns = columns + [column for vector in vectors.values() for column in vector]

    def join(sets: Groups, names: list[str], how: str) -> None:
        among_all = np.full(copies.max() + 1, -1)
        among_all[copies[rows]] = sets
        records = joined(check.records, apart(among_all[copies], among_all[copies] < 0))
        if count := int(check.records.max() - records.max()):
            message = f"{count:,} row(s) repeat another {how}. Near copies are held out together."
            check.leaks.append(Leak("near_copies", names, message))
        check.records = records

    jittered = np.empty((2, 0), np.intp)
    if (appended := find_appended(columns, codes, np.bincount(all_codes))).any():
        # Later rows that were rounded back onto a real one go too.
        starts = np.full(all_codes.max() + 1, len(all_codes))
        np.minimum.at(starts, codes[appended], rows[appended])
        check.interpolated = np.arange(len(all_codes)) >= starts[all_codes]
    else:
        # A long vector is also searched alone, since the columns beside it may differ freely.
        parts = [columns, *(it for it in long if len(it) < len(columns))]
        found = [find_oversampled(part, codes) for part in parts]
        interpolated = np.any([it.interpolated for it in found], axis=0)
        jittered = np.concatenate([it.jittered for it in found], axis=1)
        if interpolated.any():
            check.interpolated = np.isin(copies, copies[rows[interpolated]])
    if check.interpolated.any():
        message = (
            f"{check.interpolated.sum():,} row(s) lie between two others of their class, as "
            "SMOTE makes them. They are left out: oversample only inside a training part."
        )
        check.leaks.append(Leak("interpolated", [], message))
    if near := near_rows(distinct, columns, codes):
        but = quoted(near.columns) if near.columns else "a few cells"
        join(near.groups, near.columns, f"in all but {but}")
    if jittered.size:
        join(linked(jittered[0], jittered[1], len(rows)), [], "but for small differences")
    texts = distinct.term_counts() or ({"": distinct.raw.sparse} if distinct.raw.terms else {})
    for name, counts in texts.items():
        if (sets := near_texts(counts, codes)) is not None:
            join(sets, [name] if name else [], "in nearly all the words of their text")


def _find_recordings(check: LeakCheck, columns: list[Column], codes: Integers) -> None:
    if check.interpolated.any() or (runs := recordings(columns, codes, check.groups)) is None:
        return
    groups = joined(check.groups, runs)
    if np.bincount(groups).max() <= _LONGEST_CHAIN * len(codes):
        check.records = joined(check.records, runs)
        check.groups = groups
        message = (
            f"The rows come in {runs.max() + 1:,} runs of one label, in which each row is close to "
            "the one before, as in a recording. Each run is held out whole. If a column names the "
            "recording, pass it as --group."
        )
        check.leaks.append(Leak("near_copies", [], message))


def _find_entities(check: LeakCheck, columns: list[Column], codes: Integers) -> None:
    rows = screening_rows(codes)
    columns = [it for it in columns if may_name_entities(it, codes, rows)]
    # Names come first, so that a patient is found before the patient's weight is.
    for column in sorted(columns, key=lambda it: it.role not in (Role.ID, Role.CATEGORY)):
        if (groups := _joined_by_entity(check, column, codes)) is None:
            continue
        check.groups = groups
        message = (
            f"Rows with the same {column.name!r} share a label, so they are held out together, "
            f"and the figures are for new values of it. Pass --group {shlex.quote(column.name)} "
            "if that is the use, or --known-entities if the same values will come again."
        )
        check.leaks.append(Leak("entity", [column.name], message))


def _find_prefixes(check: LeakCheck, written: Mapping[str, Any], codes: Integers) -> None:
    for name in [name for name in written if name not in check.entities]:
        for example, prefixes in prefixes_of(written[name]):
            column = column_of(name, Role.ID, prefixes, slice(None))
            groups = _joined_by_entity(check, column, codes)
            if groups is None or name_classes(groups, codes):
                continue
            check.groups = groups
            check.prefixed.append(name)
            message = (
                f"Rows whose {name!r} starts alike, as with {example[-60:]!r}, share a label, so "
                "they are held out together, and the figures are for new prefixes. Pass "
                "--known-entities if the same ones will come again."
            )
            check.leaks.append(Leak("entity", [name], message))
            break


def _joined_by_entity(check: LeakCheck, column: Column, codes: Integers) -> Groups | None:
    real = np.flatnonzero(~check.interpolated) if check.interpolated.any() else slice(None)
    own = replace(column, values=column.values[real])
    if (found := entity_groups(own, codes[real], check.groups[real])) is None:
        return None
    entities = -1 - np.arange(len(codes))
    entities[real] = found
    groups = joined(check.groups, numbered(entities))
    most = max(_LONGEST_CHAIN * len(codes), np.bincount(check.groups).max())
    return groups if np.bincount(groups).max() <= most else None
