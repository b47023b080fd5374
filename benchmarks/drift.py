"""False alarms, detection and the cost of the checks: python -m benchmarks.drift [PART...]

``simulated`` draws clean batches of 100 rows to a million. ``real`` draws them from the unseen
half of public data sets, which STEELYARD_DATA names. ``cost`` times the checks in predict.
"""

import os
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from time import process_time

import numpy as np
import polars as pl

import steelyard as sy
from steelyard.cells.options import ReadOptions
from steelyard.monitoring.drift import InputCheck
from steelyard.workflows.prediction import PredictOptions, predict_file

REAL = [
    "tables/mammography",
    "tables/sick",
    "tables/german_credit",
    "tables/page_blocks",
    "tables/yeast",
    "text/banking77",
    "text/tnews",
]


def payments(n_rows, rng, share=0.05):
    fraud = rng.random(n_rows) < share
    columns = {f"v{k}": rng.normal(fraud * 2 / k) for k in range(1, 5)}
    columns["amount"] = rng.lognormal(3 + fraud, 1).round(2)
    columns["items"] = rng.poisson(1.5, n_rows)
    columns["age"] = np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(18, 90, n_rows))
    countries = pl.Series([f"c{k}" for k in range(30)])
    columns["country"] = countries.gather(np.minimum(rng.geometric(0.3, n_rows), 30) - 1)
    return pl.DataFrame(columns), fraud.astype(int)


def simulated():
    """Each trial has its own model, since a model's sampling error is the same in every batch."""
    rng, alarms, covered, trials = np.random.default_rng(0), Counter(), Counter(), Counter()
    for seed in range(int(os.environ.get("MODELS", 20))):
        linear = sy.LinearClassifier(n_jobs=1)
        model = sy.TunedClassifier(linear, random_state=seed)
        model.fit(*payments((1000, 5000)[seed % 2], rng))
        for n_rows, repeats in ((100, 25), (10_000, 3), (1_000_000, 1)):
            for _ in range(repeats):
                drift = model.drift(payments(n_rows, rng)[0])
                low, high = drift.classes[1].interval
                trials[n_rows] += 1
                alarms[n_rows] += bool(drift.alarms)
                covered[n_rows] += low <= 0.05 <= high
    for n_rows, count in trials.items():
        print(
            f"{n_rows:,} rows: {alarms[n_rows]} of {count} clean batches raised an alarm; "
            f"{covered[n_rows]} intervals held the true share"
        )


def real():
    rng = np.random.default_rng(0)
    for name in os.environ.get("SETS", ",".join(REAL)).split(","):
        frame = pl.read_parquet(Path(os.environ["STEELYARD_DATA"]) / f"{name}.parquet")
        frame = frame.drop("split", strict=False).sample(fraction=1, shuffle=True, seed=0)[:10_000]
        half, X = len(frame) // 2, frame.drop("label")
        model = sy.AutoClassifier(n_estimators=50, n_jobs=1).fit(X[:half], frame["label"][:half])
        new, kinds = X[half:], Counter()
        for _ in range(40):
            batch = new[rng.choice(len(new), 100, replace=False)]
            kinds[",".join(sorted({it.kind for it in model.drift(batch).alarms})) or "none"] += 1
        whole, truth = model.drift(new), Counter(frame["label"][half:])
        held = [
            it.interval[0] <= truth[label] / len(new) <= it.interval[1]
            for label, it in whole.classes.items()
            if it.interval
        ]
        print(
            f"{name}: alarms in 100 rows {dict(kinds)}; in all {len(new):,} rows "
            f"{[it.message for it in whole.alarms]}; {sum(held)} of {len(held)} shares held",
            flush=True,
        )


def cost():
    rng = np.random.default_rng(0)
    model = sy.AutoClassifier(n_jobs=1).fit(*payments(3000, rng))
    with tempfile.TemporaryDirectory() as folder:
        saved, data, output = (Path(folder) / name for name in ("m", "in.csv", "out.csv"))
        model.save(saved)
        for n_rows in (100, 10_000, 200_000):
            X = payments(n_rows, rng)[0]
            X.write_csv(data)
            rows = model.encoder_.parse(X)
            model.predict(rows[:100])
            times = [process_time()]
            predict_file(saved, data, output, ReadOptions(), PredictOptions())
            times.append(process_time())
            model.predict(X)
            times.append(process_time())
            check = InputCheck(model)
            check.add(rows)
            check.report()
            of_file, of_frame, checking = np.diff([*times, process_time()])
            print(
                f"{n_rows:,} rows: checks {1000 * checking:.1f} ms a batch; {1000 * of_file:.0f} "
                f"ms for a file and {1000 * of_frame:.0f} ms for a frame (CPU time)"
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["simulated", "real", "cost"]:
        {"simulated": simulated, "real": real, "cost": cost}[part]()
