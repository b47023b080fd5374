"""Every claim in a sentence is checked against the rows, over many generated results."""

import re
from collections import Counter

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import f1_score

from steelyard import ForestClassifier, TunedClassifier, Validation, evaluate, evaluate_confusion
from steelyard.decisions.goals import Goal
from steelyard.report.answers import answers
from steelyard.report.goal import baseline_table
from steelyard.report.sections import Question
from steelyard.report.subject import Aim, Subject, Training
from steelyard.report.wording import percent_beside
from steelyard.validation.examples import Examples
from steelyard.workflows.training import run_training
from steelyard.workflows.training_set import LocalSet

N, SHARE, NAME = r"(-?[\d,]*\.?\d+(?:e-\d+)?|none)", r"([\d.]+)%", r'"(\d+)"'


def number(text):
    return 0 if text == "none" else float(text.replace(",", ""))


class Case:
    """Random rows, a model from useless to perfect, a plain one, and a goal. Labels are numbers."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        k = rng.choice([2, 2, 2, 3, 7])
        sizes = np.ceil(10 ** rng.uniform(-0.3, 2.8, k)).astype(int)
        self.y = y = np.repeat(np.arange(k), sizes)
        noise = rng.normal(size=(len(y), k)) + rng.choice([0, 1]) * np.log(sizes)
        self.scores = softmax(noise + rng.choice([-1, 0, 1, 2, 3, 12]) * np.eye(k)[y], axis=1)
        self.predicted = (self.scores * np.exp(rng.normal(size=k))).argmax(1)
        self.plain = (noise + 2 * np.eye(k)[y]).argmax(1)
        self.costs = rng.integers(1, 200, (k, k)) * (1 - np.eye(k))
        aims = [{}, {"costs": self.costs}, {"min_recall": {1: rng.choice([0.5, 0.9])}}]
        aim = rng.choice([*aims, {"alerts": 0.1} if k == 2 else {}])
        results = [evaluate(y, self.predicted, scores=self.scores), evaluate(y, self.plain)]
        result, plain = (it.with_costs(self.costs) if "costs" in aim else it for it in results)
        goal = Goal.of(np.arange(k), sizes.astype(float), **aim)
        training = Training(3 * len(y), "a third", plain), Aim(goal, "macro_f1")
        self.subject = Subject(result, (), "m.steelyard", *(training if aim or seed % 2 else ()))
        self.said = answers(self.subject)
        self.text = " ".join(it.text for found in self.said.values() for it in found)

    def counts(self, label, predicted=None):
        """Found, rows, false alerts."""
        own = self.y == int(label)
        flagged = (self.predicted if predicted is None else predicted) == int(label)
        return (own & flagged).sum(), own.sum(), (~own & flagged).sum()

    def cost(self, predicted):
        return self.costs[self.y, predicted].sum()

    def macro_f1(self, predicted):
        return f1_score(self.y, np.broadcast_to(predicted, self.y.shape), average="macro")


def finds(case, found, size, label, alerts, false):
    assert (number(found), number(size), number(false)) == case.counts(label)
    assert number(alerts) == number(found) + number(false)


def found_of(case, label, found, size):
    assert (number(found), number(size)) == case.counts(label)[:2]


def misses_most(case, label):
    found, size, _ = case.counts(label)
    assert 0 < found < size / 2


def misses_all(case, label):
    assert case.counts(label)[0] == 0


def mostly_false(case, label):
    found, _, false = case.counts(label)
    assert false > found


def beats_nothing(case, own, idle):
    assert number(own) > number(idle)
    assert number(own) == pytest.approx(case.macro_f1(case.predicted), abs=6e-4)
    assert number(idle) == pytest.approx(case.macro_f1(np.bincount(case.y).argmax()), abs=6e-4)


def higher(case, first, second):
    assert number(first) > number(second)


def lower(case, first, second):
    assert number(first) < number(second)


def not_higher(case, first, second):
    assert number(first) <= number(second)


def costs(case, who, cost, verb, change):
    total, sizes = case.cost(case.predicted), np.bincount(case.y)
    expected = {
        "Doing nothing": [case.cost(code) for code in np.flatnonzero(sizes == sizes.max())],
        "A plain model": [case.cost(case.plain)],
        "cheapest answer": [min(map(case.cost, range(len(sizes))))],
    }
    assert number(cost) in expected[who]
    assert number(cost) - total == number(change) * (1 if verb == "saves" else -1)
    assert f"The model costs {total:,.0f} " in case.said[Question.GOAL][0].text
    assert "macro F1" not in case.text


def floor(case, outcome, label, shown, asked):
    found, size, _ = case.counts(label)
    assert (outcome == "met") == (100 * found >= float(asked) * size)
    assert (outcome == "met") == (float(shown) >= float(asked))
    assert case.said[Question.GOAL][0].text.startswith("The goal is")


def budget(case, outcome, shown, asked):
    assert float(shown) == pytest.approx(100 * (case.predicted == 1).mean(), abs=0.051)
    assert (outcome == "met") == (float(shown) <= float(asked))


def flattering(case, accuracy, lazy):
    assert 0.79 * float(accuracy) <= float(lazy) <= float(accuracy)


def threshold(case, aim, label, cut, found, size, false):
    flagged = np.where(case.scores[:, int(label)] >= float(cut), int(label), -1)
    then, now = case.counts(label, flagged), case.counts(label)
    assert (number(found), number(size), number(false)) == then
    assert {
        "To miss fewer rows of": then[0] > now[0],
        "To reach the goal for": then[0] > now[0],
        "For fewer false alerts of": then[2] < now[2],
        "For a better F1 on": then[0] / sum(then) > now[0] / sum(now),
    }[aim]
    assert f"--threshold {label}={cut} " in case.said[Question.NEXT][0].command


CLAIMS = {
    rf"Finds {N} of {N} rows? of {NAME}\. Of {N} alerts?, {N} (?:is|are) false": finds,
    rf"{NAME} \({N} of {N} found\)": found_of,
    rf"most rows of {NAME}": misses_most,
    rf"every row of {NAME}": misses_all,
    rf"Most predictions of {NAME}": mostly_false,
    rf"It beats doing nothing: [^.]* is {N} against {N}": beats_nothing,
    rf"It does not beat doing nothing: [^.]* is {N} against {N}": not_higher,
    rf"It beats a plain model: {N} for this model, {N}": higher,
    rf"A plain model does better: {N} for this model, {N}": lower,
    rf"(Doing nothing|A plain model|cheapest answer) costs {N}, so the model (\w+) {N}": costs,
    rf"goal is (\w+): recall on {NAME} is {SHARE}, and you asked for at least {SHARE}": floor,
    rf"goal is (\w+): {SHARE} of rows raise an alert, and you allowed {SHARE}": budget,
    rf"Accuracy of {SHARE} is flattering: [^.]* scores {SHARE}": flattering,
    rf"((?:To|For) [\w ]+) {NAME}, flag from {N}: here that finds {N} of {N}, with {N}": threshold,
}


def test_no_sentence_contradicts_the_rows():
    checked = Counter()
    for seed in range(150):
        case = Case(seed)
        for pattern, check in CLAIMS.items():
            for match in re.finditer(pattern, case.text):
                check(case, *match.groups())
                checked[pattern] += 1
        assert not re.search(r"\bnan\b|n/a|None|\b1 (rows|alerts|false alerts)|\(s\)", case.text)
        if case.subject.accepts_mistakes:
            assert "bad" not in [it.tone for it in case.said[Question.FAILURES]]
        for row in baseline_table(case.subject).rows:
            parts = [
                cell.key for cell in row[1 + (case.subject.result.expected_cost is not None) :][:2]
            ]
            focus = case.subject.focus
            assert sum(parts) == (len(case.y) if focus is None else (case.y == focus).sum())
    assert [pattern for pattern in CLAIMS if not checked[pattern]] == []


def said(counts):
    subject = Subject(evaluate_confusion(counts, ["common", "rare"]))
    return " ".join(it.text for found in answers(subject).values() for it in found)


@pytest.mark.parametrize(
    ("counts", "phrases", "unsaid"),
    [
        ([[980, 0], [20, 0]], ["guessing", 'every row of "rare" (0 of 20', "flattering"], "beats"),
        ([[950, 10], [25, 15]], ['most rows of "rare" (15 of 40', "flattering"], "guessing"),
        ([[800, 160], [2, 38]], ['Most predictions of "rare" (38 of 198'], "flattering"),
        ([[57, 3], [2, 38]], ["It beats doing nothing"], "flattering"),
        ([[90, 0], [0, 10]], ["Every row", '"rare", judged on under 20 rows'], "flattering"),
        (
            [[1121, 79], [49, 107]],
            ['107 of 156 rows of "rare". Of 186 alerts, 79 are false. Doing nothing finds none.'],
            "misses",
        ),
    ],
)
def test_worked_examples(counts, phrases, unsaid):
    assert [phrase for phrase in phrases if phrase not in said(counts)] == []
    assert unsaid not in said(counts)


@pytest.mark.parametrize(
    ("aim", "opening"),
    [
        ({"min_precision": 0.7}, 'The goal is met: precision on "rare" is 75%'),
        ({"min_precision": 0.95}, 'The goal is missed: precision on "rare" is 75%'),
        ({"threshold": 0.2}, 'As you asked, "rare" is flagged from a probability of 0.2.'),
        ({"max_error": 0.05}, "The goal is met: 4% of its answers are wrong"),
        ({"max_error": 0.01}, "The goal is missed: 4% of its answers are wrong"),
        ({}, "It beats doing nothing: macro F1 is"),
    ],
)
def test_the_answer_opens_with_the_stated_goal(aim, opening):
    result = evaluate_confusion([[900, 20], [20, 60]], ["common", "rare"])
    goal = Goal.of(np.array(result.classes), np.array([920.0, 80.0]), positive="rare", **aim)
    subject = Subject(result, training=Training(3000, "a third"), aim=Aim(goal, None))
    assert answers(subject)[Question.GOAL][0].text.startswith(opening)


def test_a_share_never_rounds_to_the_goal_that_it_missed():
    assert [percent_beside(it, 0.9) for it in (0.89996, 0.9, 0.75)] == ["89.996%", "90%", "75%"]


def test_the_plain_model_is_priced_as_the_model_is():
    rng = np.random.default_rng(0)
    y = (rng.random(400) < 0.15).astype(int)
    X = rng.normal(size=(400, 2)) + y[:, None]
    method = TunedClassifier(ForestClassifier(10, n_jobs=1), costs={1: {0: 30}, 0: {1: 2}})
    plain = run_training(LocalSet.of(method, Examples.of(X, y), Validation("holdout"), 0)).untreated
    (_, false), (missed, _) = plain.confusion
    assert plain.expected_cost * plain.n_rows == pytest.approx(30 * missed + 2 * false)
