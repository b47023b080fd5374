"""Run whatever part of the experiment a folder does not yet hold."""

import hashlib
import warnings
from contextvars import Context
from pathlib import Path
from typing import Any

import numpy as np

from steelyard.cells.labels import encode_labels
from steelyard.features.parsed import Parsed
from steelyard.paper.plan import Plan, Run
from steelyard.paper.results import Figures, Results
from steelyard.paper.runs_file import Ledger
from steelyard.paper.trial import Trials
from steelyard.runtime import progress
from steelyard.runtime.errors import Note, note

RUNS_FILE = "runs.csv"


def run_experiment(
    parsed: Parsed, y: Any, folder: Path, n_jobs: int | None = -1, **settings: Any
) -> Results:
    """``settings`` are those of a Plan. The paper's own runs come first."""
    classes, codes = encode_labels(y)
    plan = Plan(len(codes), len(classes), **settings)
    digest = hashlib.sha256(np.concatenate([parsed.row_keys().view(np.int32), codes]).data)
    digest.update(repr(classes.tolist()).encode())
    identity = {
        "corpus": f"sha256:{digest.hexdigest()[:12]}",
        "paper_ratio": plan.ratio,
        "trees": plan.trees,
        "max_depth": plan.max_depth,
        "seed": plan.seed,
    }
    ledger = Ledger(folder / RUNS_FILE, {name: str(value) for name, value in identity.items()})
    trials = Trials(parsed, classes, codes, plan, n_jobs)
    parts = {"The paper's experiment": plan.paper_runs(), "Beyond the paper": plan.further_runs()}
    if done := sum(item in ledger.figures for runs in parts.values() for item in runs):
        note(f"Resuming: {done} of {sum(map(len, parts.values()))} runs are already in {folder}.")
    folder.mkdir(parents=True, exist_ok=True)
    for title, runs in parts.items():
        waiting = [item for item in runs if item not in ledger.figures]
        for repeat in sorted({repeat for repeat, _ in waiting}):
            its_runs = [run for its_repeat, run in waiting if its_repeat == repeat]
            description = f"{title}, repeat {repeat + 1} of {plan.repeats}"
            with progress.task(description, sum(run.size for run in its_runs)) as advance:
                for run in its_runs:
                    ledger.add(repeat, run, _quietly(trials, repeat, run))
                    advance(run.size)
    return Results(plan, classes, ledger.figures)


def _quietly(trials: Trials, repeat: int, run: Run) -> Figures:
    """A run's notes are about its own cut of the corpus, and its steps would only flicker."""
    with warnings.catch_warnings(action="ignore", category=Note):
        # A new context has no progress display.
        return Context().run(trials.measure, repeat, run)
