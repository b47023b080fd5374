import io

import pytest
from rich.console import Console

from steelyard import evaluate, evaluate_confusion
from steelyard.report.evaluation import evaluation_view
from steelyard.report.findings import bands, verdict
from steelyard.report.wording import figure


def printed(result, width=80):
    console = Console(file=io.StringIO(), width=width)
    console.print(evaluation_view(result))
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


@pytest.mark.parametrize(
    ("counts", "said", "unsaid"),
    [
        ([[980, 0], [20, 0]], ["guessing", "every row of rare (0 of 20", "flattering"], "fair"),
        ([[950, 10], [25, 15]], ["most rows of rare (15 of 40", "flattering"], "guessing"),
        ([[800, 160], [2, 38]], ["No class is mostly missed", "false alarms"], "misses"),
        ([[57, 3], [2, 38]], ["fair summary"], "flattering"),
        ([[90, 0], [0, 10]], ["Every row", "under 20 rows of rare"], "flattering"),
    ],
)
def test_the_verdict(counts, said, unsaid):
    text = " ".join(line for _, line in verdict(evaluate_confusion(counts, ["common", "rare"])))
    assert [words for words in said if words not in text] == []
    assert unsaid not in text


def test_thirds_of_the_classes_average_to_the_macro_mean(simulated):
    _, _, result = simulated({f"class {rank}": 300 // rank for rank in range(1, 13)})
    head, middle, tail = bands(result)
    assert (head.smallest, middle.largest, tail.smallest) == (75, 60, 25)
    assert (head.f1 + middle.f1 + tail.f1) / 3 == pytest.approx(result.macro_f1)
    assert "Tail" in printed(result)


def test_rounding_never_claims_perfection():
    shown = [figure(value) for value in (0.99999, 1.0, 0.00002, -1e-17, None)]
    assert shown == ["0.9999", "1.000", "2e-05", "0.000", "n/a"]
