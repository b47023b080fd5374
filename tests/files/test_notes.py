"""NA as a label or a level, and notes and remedies that must fit the file."""

import warnings

import pytest

from steelyard import InputError
from steelyard.cells.label_column import read_labels
from steelyard.cells.options import ReadOptions
from steelyard.files.reading import read_batches
from steelyard.workflows.dataset import load_dataset

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")


def survey(labels, last_age):
    rows = [f"{20 + n % 7}.5,{labels[n % len(labels)]}\n" for n in range(29)]
    return "".join(["age,label\n", *rows, f"{last_age},{labels[0]}\n"])


def notes_of(path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        load_dataset(path, "label")
    return [str(it.message) for it in caught]


@pytest.mark.parametrize(
    ("labels", "last_age", "roles", "n_labelled"),
    [
        (["Y", "N", "NA"], "NA", {}, 21),
        (["yes", "no", "?"], "?", {}, 21),
        (["yes", "no", "NaN"], "NaN", {}, 21),
        (["Y", "N", "NA"], "", {}, 30),
        (["Y", "N", "NA"], "?", {}, 30),
        (["Y", "N", "NA"], "NA", {"label": "category"}, 30),
        (["EU", "APAC", "NA"], "NA", {}, 30),
        (["mild", "severe", "None"], "None", {}, 30),
    ],
)
def test_a_marker_of_missing_numbers_is_no_label(
    saved, small_blocks, labels, last_age, roles, n_labelled
):
    path, options = saved(survey(labels, last_age)), ReadOptions(roles=roles)
    dataset = load_dataset(path, "label", options)
    assert (len(dataset.y), dataset.unlabelled) == (n_labelled, 30 - n_labelled)
    for classes in (None, sorted(set(dataset.y))):
        parts = [read_labels(it, "label", options, classes)[0] for it in read_batches(path)]
        assert [label for part in parts for label in part] == dataset.y.tolist()


@pytest.mark.parametrize(("classes", "last_age"), [(["N", "Y"], "30"), (["N", "NA", "Y"], "NA")])
def test_a_model_reads_na_as_its_training_file_did(saved, classes, last_age):
    [table] = read_batches(saved(survey(["Y", "N", "NA"], last_age)))
    assert sorted(set(read_labels(table, "label", ReadOptions(), classes)[0])) == classes


@pytest.mark.parametrize(("age", "n_notes"), [("NA", 0), ("40", 1)])
def test_na_among_levels_gets_one_note_at_most(saved, age, n_notes):
    rows = f"red,cat,31,a\nNA,dog,{age},b\nblue,NA,25,a\n" * 5
    notes = [it for it in notes_of(saved("hue,pet,age,label\n" + rows)) if "'NA'" in it]
    assert len(notes) == n_notes
    assert all("'hue', 'pet'" in it for it in notes)


@pytest.mark.parametrize(
    ("labels", "are_tags"),
    [
        (["Fair", "Good", "Very Good"], False),
        (["low", "not low"], False),
        (["agree", "strongly agree", "disagree", "strongly disagree"], False),
        (["sport/golf", "sport/judo", "sport"], False),
        (["java", "sql", "java sql"], True),
        (["art|law", "law|tax", "tax|art"], True),
    ],
)
def test_a_qualifier_is_no_tag(saved, labels, are_tags):
    assert any("joined tags" in it for it in notes_of(saved(survey(labels, "30")))) == are_tags


@pytest.mark.parametrize(
    ("cell", "remedy"), [("9.12", "with a colon.*--role start=id"), ("late", "--missing 'late'")]
)
def test_a_stray_cell_among_times_gets_a_remedy_for_times(saved, cell, remedy):
    rows = "".join(f"9:{minute},{'ab'[minute % 2]}\n" for minute in range(10, 50))
    with pytest.raises(InputError, match=remedy):
        load_dataset(saved(f"start,label\n{rows}{cell},a\n"), "label")
