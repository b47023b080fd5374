"""Format 1 to the current format. The constants here are format 1's, and never change."""

from typing import Any

import numpy as np

from steelyard.archive.state import Reader, State

_CALIBRATION_FLOORS = [1e-12, 0.01, 1.0]
_TERMS_PER_DAMPING = 50
_MOST_DAMPING = 4.0


def attach_reading(document: State) -> None:
    """Format 1 kept the training file's conventions beside the model, not in its schema."""
    reading, state = document.pop("reading", None), document["model"]["$model"]["state"]
    while state and "encoder" not in state and "estimator" in state:
        state = state["estimator"]["$model"]["state"]
    if reading is not None and state and "encoder" in state:
        state["encoder"]["schema"]["reading"] = reading


def from_format_1(parameters: State, state: State) -> None:
    """Rewrite in place the state of one model. The models that it holds are done already."""
    if encoder := state.get("encoder"):
        schema = encoder["schema"]
        schema["conventions"] = _conventions(schema)
        for weights in encoder["term_weights"]:
            _store_idf(weights, schema["text"]["damp_rare"])
    if "damp_rare" in parameters:
        _store_idf(state["weights"], parameters["damp_rare"])
    if "evidence" in state:
        held_out = state["held_out"] = state.pop("evidence")
        held_out["weights"], held_out["amounts"] = held_out["portions"], held_out["columns"]
        state["calibration"]["floors"] = _CALIBRATION_FLOORS
    for old, new in (("committee", "voting"), ("leeway", "tolerance")):
        if old in state:
            state[new] = state.pop(old)


def _conventions(schema: State) -> State:
    reading = schema.get("reading")
    styles: dict[str, Any] = {it["column"]: it for it in reading["styles"]} if reading else {}
    roles = zip(schema["names"], schema["roles"], strict=True)
    dates = [name for name, role in roles if role == "date"]
    for name, zone in zip(dates, schema["zones"], strict=True):
        styles[name] = styles.get(name, {"column": name}) | {"zone": zone}
    return {
        "missing": reading["missing"] if reading else [],
        "styles": [{"unit": "", "zone": "", "spellings": []} | it for it in styles.values()],
        "file": reading,
    }


def _store_idf(weights: State, damped: bool) -> None:
    """Format 1 recomputed the IDF at each load, by this formula."""
    saved = Reader(weights)
    n_texts, dense = saved.value("n_texts", int), saved.array("frequencies", np.int32, (None,))
    saved.require(n_texts > 0 and dense.min() >= 0, "term frequencies are out of range")
    used = np.flatnonzero(dense)
    frequencies = np.append(dense[used], int(damped))
    idf = np.log((1.0 + n_texts) / (1.0 + frequencies)) + 1
    if damped:
        damping = min(frequencies[:-1].sum() / n_texts / _TERMS_PER_DAMPING, _MOST_DAMPING)
        idf /= 1 + damping / frequencies
    weights["buckets"], weights["frequencies"] = used.astype(np.int32), dense[used]
    weights["idf"], weights["unseen_idf"] = idf[:-1].astype(np.float32), float(idf[-1])
