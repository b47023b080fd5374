import io
import shlex

import pytest
from rich.console import Console

from steelyard import evaluate, evaluate_confusion
from steelyard.report.evaluation import evaluation_view
from steelyard.report.findings import bands
from steelyard.report.terminal import Command
from steelyard.report.wording import class_names, figure


def printed(result, width=80, details=True):
    console = Console(file=io.StringIO(), width=width)
    console.print(evaluation_view(result, model="my model.steelyard", details=details))
    return console.file.getvalue()


def test_figures_stand_beside_their_baselines():
    lines = printed(evaluate_confusion([[30, 10], [20, 40]], ["no", "yes"])).splitlines()
    assert ["Accuracy", "0.700", "0.600", "to", "0.788", "0.600"] in [
        line.split() for line in lines
    ]
    assert "positive class: no" in "".join(lines)


def test_labels_are_neither_markup_nor_commands():
    labels = ["[bold]a[/oops]", "\x1b[2J", ":smile:"]
    text = printed(evaluate(labels, labels[::-1]), 200)
    assert "\x1b" not in text
    assert all(shown in text for shown in ("[bold]a[/oops]", r"\x1b[2J", ":smile:"))


@pytest.mark.parametrize("n_classes", [2, 5, 77, 300])
def test_four_questions_fit_one_screen(simulated, n_classes):
    result = simulated({f"class {rank}": 600 // rank for rank in range(1, n_classes + 1)})[2]
    lines = printed(result, 100, details=False).splitlines()
    assert sum(line.endswith("?") for line in lines) == 4
    assert len(lines) <= 24
    assert f"class {n_classes}" in printed(result, 100)


def test_a_folded_command_is_still_one_command():
    words = ["steelyard", "retune", "my model.steelyard", "--threshold", "it's odd=0.2", "-o", "b"]
    console = Console(file=io.StringIO(), width=36)
    console.print(Command(shlex.join(words)))
    *folded, last = console.file.getvalue().splitlines()
    assert {line[-1] for line in folded} == {"\\"}
    assert shlex.split("".join(line[:-1] for line in folded) + last) == words


def test_long_names_that_differ_in_the_middle_are_told_apart():
    labels = [
        f"Complaints about the billing of {kind} customers in the region {place}, second level"
        for kind in ("private", "business")
        for place in ("north", "south")
    ]
    for length in (20, 40):
        assert len(set(class_names(labels, length))) == 4
    private, business = class_names(labels[::2])
    assert ("private" in private, "business" in business) == (True, True)
    assert max(len(private), len(business)) <= 40


def test_thirds_of_the_classes_average_to_the_macro_mean(simulated):
    _, _, result = simulated({f"class {rank}": 300 // rank for rank in range(1, 13)})
    head, middle, tail = bands(result)
    assert (head.smallest, middle.largest, tail.smallest) == (75, 60, 25)
    assert (head.f1 + middle.f1 + tail.f1) / 3 == pytest.approx(result.macro_f1)
    assert "Tail" in printed(result)


def test_rounding_never_claims_perfection():
    shown = [figure(value) for value in (0.99999, 1.0, 0.00002, -1e-17, None)]
    assert shown == ["0.9999", "1.000", "2e-05", "0.000", "n/a"]
