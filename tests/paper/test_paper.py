import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, precision_score, recall_score

from steelyard import InputError, Note, parse
from steelyard.metrics.confusion import Tally, confusion_counts
from steelyard.paper import trial
from steelyard.paper.claims import judge
from steelyard.paper.draws import Draw
from steelyard.paper.experiment import run_experiment
from steelyard.paper.plan import Plan, Run, Treatment
from steelyard.paper.results import Results

SMALL = {"repeats": 2, "trees": 9, "extended": False}


@pytest.fixture(scope="module")
def noise():
    """Texts that say nothing of their labels."""
    words = np.random.default_rng(0).integers(2000, size=(300, 20)).astype(str)
    return parse([" ".join(row) for row in words]), np.arange(300) % 3


def runs_table(folder):
    return pl.read_csv(folder / "runs.csv").drop("seconds")


@given(st.integers(0, 100), st.sampled_from([100, 1000, 9000]), st.sampled_from([10, 50, 100]))
def test_the_imbalanced_set_is_drawn_from_the_original_without_replacement(seed, size, ratio):
    codes, groups = np.arange(9000) // 2 % 3, np.arange(9000) // 2
    draw = Draw.of(codes, groups, np.random.default_rng(seed))
    original, cut = draw.rows(size, 1), draw.rows(size, ratio)
    assert np.bincount(codes[draw.test]).tolist() == [900] * 3
    assert not set(groups[original]) & set(groups[draw.test])
    assert len(original) == pytest.approx(0.7 * size, abs=2)
    assert len(set(cut) & set(original)) == len(cut)
    counts = np.sort(np.bincount(codes[cut]))
    assert counts[-1] == len(original) / 3
    assert counts[0] == pytest.approx(max(counts[-1] / ratio, 1), abs=0.6)


def test_figures_match_scikit_learn_and_a_really_imbalanced_test_set():
    rng = np.random.default_rng(0)
    truth, predicted = np.arange(300) % 3, rng.integers(2, size=300)
    skew = np.array([5, 2, 1])
    figures = trial._test_figures(Tally.of(confusion_counts(truth, predicted, 3)), skew)
    scores = {"f1": f1_score, "precision": precision_score, "recall": recall_score}
    for name, score in scores.items():
        expected = score(truth, predicted, average="macro", zero_division=0)
        assert figures[f"macro_{name}"] == pytest.approx(expected)
    wrong = (truth != predicted).repeat(skew[truth])
    assert figures["imbalanced_test_error"] == pytest.approx(wrong.mean())


def test_on_noise_the_naive_oob_error_flatters_and_the_honest_one_does_not(noise, tmp_path):
    results = run_experiment(*noise, tmp_path, **SMALL | {"trees": 60})
    run = [Run(300, 10, Treatment.ARSA_BM)]
    assert results.means("balance", run) == 1
    assert results.means("naive_oob_error", run) < 0.4
    assert results.means("honest_oob_error", run) == pytest.approx(2 / 3, abs=0.1)
    assert results.means("test_error", run) == pytest.approx(2 / 3, abs=0.1)


def test_an_interrupted_experiment_resumes_to_the_same_runs(noise, tmp_path, monkeypatch):
    run_experiment(*noise, tmp_path / "whole", n_jobs=1, **SMALL)
    measure, calls = trial.Trials.measure, []

    def interrupted_once(self, *run):
        calls.append(run)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return measure(self, *run)

    monkeypatch.setattr(trial.Trials, "measure", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run_experiment(*noise, tmp_path, **SMALL)
    with pytest.warns(Note, match="5 of 18 runs"):
        run_experiment(*noise, tmp_path, **SMALL)
    assert len(calls) == 19
    assert runs_table(tmp_path).equals(runs_table(tmp_path / "whole"))

    before = (tmp_path / "runs.csv").read_bytes()
    with pytest.raises(InputError, match="another value of trees"):
        run_experiment(*noise, tmp_path, **SMALL | {"trees": 10})
    with pytest.raises(InputError, match="another value of corpus"):
        run_experiment(noise[0], noise[1][::-1], tmp_path, **SMALL)
    assert (tmp_path / "runs.csv").read_bytes() == before


@pytest.mark.parametrize("content", ["", "lap,time\n", "lap,time\n1,59\n"])
def test_someone_elses_file_is_left_alone(noise, tmp_path, content):
    (tmp_path / "runs.csv").write_text(content)
    with pytest.raises(InputError, match="not a table of its runs"):
        run_experiment(*noise, tmp_path, **SMALL)
    assert (tmp_path / "runs.csv").read_text() == content


def invented(n_rows, figures):
    plan = Plan(n_rows, 2, extended=False)
    runs = {(repeat, run): figures(run) for repeat, run in plan.paper_runs()}
    return Results(plan, np.arange(2), runs)


def as_the_paper_says(run):
    error, balanced = 1 - np.log10(run.size) / 5, run.method is not Treatment.IMBALANCED
    falling = ["training_accuracy", "naive_oob_error", "honest_oob_error", "test_error"]
    rising = ["macro_precision", "macro_recall", "macro_f1"]
    spread = {"class_error_spread": 1.0 - balanced, "imbalanced_test_error": error + balanced / 9}
    return dict.fromkeys(falling, error) | dict.fromkeys(rising, float(balanced)) | spread


def verdicts(n_rows, figures):
    return [claim.verdict for claim in judge(invented(n_rows, figures))]


def test_verdicts_follow_the_figures():
    def contrary(run):
        figures = as_the_paper_says(run)
        opposite = {name: 1 - value for name, value in figures.items()}
        return opposite | {"naive_oob_error": figures["naive_oob_error"]}

    assert verdicts(20_000, as_the_paper_says) == ["holds"] * 6
    assert verdicts(20_000, contrary) == ["fails"] * 4 + ["holds", "fails"]
    assert verdicts(150, as_the_paper_says)[:3] == ["untested"] * 3
    worse = verdicts(20_000, lambda run: as_the_paper_says(run) | {"macro_precision": 0.5})
    assert worse[3] == "holds in part"
