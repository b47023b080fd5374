"""Whether the goal was met, beside doing nothing and a plain model judged on the same goal."""

from steelyard.metrics.registry import find_metric
from steelyard.metrics.result import Evaluation
from steelyard.report.findings import Finding, title
from steelyard.report.promises import promise_findings
from steelyard.report.sections import Cell, Table, counted
from steelyard.report.subject import Subject
from steelyard.report.wording import count, figure, money, percent_beside, plural
from steelyard.runtime.errors import InputError
from steelyard.runtime.printable import percent

_ROUNDING = 1e-12


def goal_findings(subject: Subject) -> list[Finding]:
    result = subject.result
    bounds, promises = _bounds(subject), promise_findings(subject)
    if (result.support > 0).sum() < 2:
        rows = "answered rows" if result.unanswered else "rows"
        lone = Finding("warning", f"All {rows} belong to one class, so skill cannot be judged.")
        counts = [] if result.summary.confusion is None else _counts(subject)[:1]
        return [*bounds, *promises, lone, *counts]
    if result.summary.confusion is None:
        return _ranking(result)
    goal = subject.goal
    stated = goal is not None and bool(goal.gated or subject.abstains)
    if result.expected_cost is not None:
        cost, own = _cost(subject), bounds + promises
        said = (own + cost if stated else cost + own) + _counts(subject)
    elif stated:
        said = bounds + promises + _counts(subject) + _plain_on_floors(subject)
    else:
        score = _score(subject)
        said = [*promises, score[0], *_counts(subject), *score[1:]]
    return said + _guessing(subject)


def _contenders(subject: Subject) -> dict[str, Evaluation]:
    plain = subject.training and subject.training.untreated
    return {"This model": subject.result, "Doing nothing": subject.idle} | (
        {"A plain model": plain} if plain else {}
    )


def _false_alerts(result: Evaluation, code: int) -> tuple[float, float]:
    """The false alerts, and all alerts."""
    hits, _, alerts = (float(column[code]) for column in result.summary.tally)
    return round(alerts - hits, 9), round(alerts, 9)


def _counts(subject: Subject) -> list[Finding]:
    result, code = subject.result, subject.focus
    baselines = list(_contenders(subject).items())[1:]
    if code is None:
        return _counts_of_all(subject, baselines)
    size, name = subject.sizes[code], subject.name(code)
    own = f"Finds {count(subject.found()[code])} of {plural(size, 'row')} of {name}. "
    own = own if size else f"There is no row of {name} to find. "
    false, alerts = _false_alerts(result, code)
    if not alerts:
        own += "It raises no alert."
    elif result.prevalence is not None:
        own += f"At the stated prevalence, {percent(false / alerts)} of its alerts are false."
    else:
        verb = "is" if count(false) == "1" or not false else "are"
        own += f"Of {plural(alerts, 'alert')}, {count(false) if false else 'none'} {verb} false."
    others = []
    for who, other in baselines:
        found, (false, alerts) = subject.found(other)[code], _false_alerts(other, code)
        price = plural(false, "false alert")
        if alerts and result.prevalence is not None:
            price = f"{percent(false / alerts)} of its alerts false"
        if other is subject.idle and subject.largest == code:
            who = f"Always answering {name}"
        others.append(f"{who} finds {count(found) if found else 'none'}")
        others[-1] += f", with {price}." if alerts else "."
    return [Finding("plain", own), Finding("plain", " ".join(others))]


def _counts_of_all(subject: Subject, baselines: list[tuple[str, Evaluation]]) -> list[Finding]:
    total = subject.sizes.sum() + sum(
        size for it, size in subject.result.unanswered.items() if it not in subject.result.classes
    )
    own = f"Gets {count(subject.found().sum())} of {plural(total, 'row')} right."
    idle = f"Doing nothing (always answering {subject.name(subject.largest)})"
    others = [
        f"{idle if other is subject.idle else who} gets {count(subject.found(other).sum())}."
        for who, other in baselines
    ]
    return [Finding("plain", own), Finding("plain", " ".join(others))]


def _metric_name(subject: Subject) -> str:
    stated = (subject.aim and subject.aim.metric) or "macro_f1"
    try:
        return "macro_f1" if subject.result.value(stated) is None else stated
    except InputError:
        # A model file keeps only the name of a user's function.
        return "macro_f1"


def _value(subject: Subject, other: Evaluation, name: str) -> float | None:
    """Doing nothing has no scores, and leaves some figures undefined; no skill stands in."""
    value = other.value(name)
    return subject.result.baseline(name) if value is None and other is subject.idle else value


def _standing(result: Evaluation, name: str, rival: float) -> int:
    """2 if the result is clearly better than a value, 1 if within noise, 0 if equal; or minus."""
    value, interval = result.value(name), result.interval(name)
    assert value is not None
    assert interval is not None
    if abs(value - rival) <= _ROUNDING * max(abs(value), 1):
        return 0
    sign = 1 if (value > rival) == find_metric(name).greater_is_better else -1
    return sign if interval.low <= rival <= interval.high else 2 * sign


def _score(subject: Subject) -> list[Finding]:
    result, name = subject.result, _metric_name(subject)
    value, idle = result.value(name), _value(subject, subject.idle, name) or 0.0
    standing = _standing(result, name, idle) if figure(value) != figure(idle) else 0
    tone, opening = {
        2: ("good", "It beats doing nothing"),
        1: ("warning", "It is not clearly better than doing nothing"),
    }.get(standing, ("bad", "It does not beat doing nothing"))
    is_goal = subject.aim is not None and subject.aim.metric == name and not subject.aim.goal.costs
    metric = find_metric(name).title + (", the goal," if is_goal else "")
    opening += " on the rows that it answered" * bool(result.unanswered)
    said = [Finding(tone, f"{opening}: {metric} is {figure(value)} against {figure(idle)}.")]
    plain = _contenders(subject).get("A plain model")
    if plain and (rival := plain.value(name)) is not None:
        standing = _standing(result, name, rival) if figure(value) != figure(rival) else 0
        tone, opening = {
            2: ("good", "It beats a plain model"),
            -2: ("warning", "A plain model does better"),
        }.get(standing, ("plain", "It is within noise of a plain model"))
        figures = f"{figure(value)} for this model, {figure(rival)} for the plain one"
        said.append(Finding(tone, f"{opening}: {figures}."))
    return said


def _total_cost(subject: Subject, other: Evaluation) -> float | None:
    result, mean = subject.result, other.expected_cost
    if other is subject.idle:
        mean = result.cost_of_always(result.classes[subject.largest])
    return None if mean is None else mean * float(result.support.sum())


def _cost(subject: Subject) -> list[Finding]:
    result, rows = subject.result, float(subject.result.support.sum())
    total, cheapest = _total_cost(subject, result), result.baseline("expected_cost")
    assert total is not None
    assert cheapest is not None
    rivals = {who: _total_cost(subject, it) for who, it in list(_contenders(subject).items())[1:]}
    idle = rivals["Doing nothing"]
    if idle is None or money(idle) != money(cheapest * rows):
        rivals["Giving every row the one cheapest answer"] = cheapest * rows
    said = []
    for who, rival in rivals.items():
        if rival is None:
            continue
        standing = _standing(result, "expected_cost", rival / rows)
        if money(rival) == money(total):
            said.append(Finding("warning", f"{who} costs the same."))
            continue
        share = f" ({percent(abs(rival - total) / rival)})" if rival > 0 and total >= 0 else ""
        change = f"{'saves' if total < rival else 'loses'} {money(abs(rival - total))}{share}"
        noise = ", which is within noise" if abs(standing) < 2 else ""
        tone = {2: "good", 1: "plain", -2: "bad"}.get(standing, "warning")
        said.append(Finding(tone, f"{who} costs {money(rival)}, so the model {change}{noise}."))
    where = "the rows that it answered" if result.unanswered else "these rows"
    opening = f"The model costs {money(total)} on {where}. {said[0].text}"
    return [said[0]._replace(text=opening), *said[1:]]


def _floors(subject: Subject) -> list[tuple[str, int, float]]:
    """Each as the figure, the class and the floor."""
    if (goal := subject.goal) is None:
        return []
    by_figure = {"recall": goal.floors, "precision": goal.precision_floors}
    return [(name, *floor) for name, floors in by_figure.items() for floor in floors.items()]


def _bounds(subject: Subject) -> list[Finding]:
    """The goals that name a number. A saved model's bounds are judged as its promises."""
    if (goal := subject.goal) is None:
        return []
    said = []
    for code, threshold in goal.thresholds.items():
        text = f"As you asked, {subject.name(code)} is flagged from a probability of {threshold:g}."
        said.append(Finding("plain", text))
    if subject.training is None:
        return said
    said += [_floor(subject, *floor) for floor in _floors(subject)]
    if goal.alerts is not None:
        said.append(_budget(subject, goal.alerts))
    if goal.max_error is not None:
        said.append(_error(subject.result, goal.max_error))
    return said


def _error(result: Evaluation, bound: float) -> Finding:
    error, right = _error_rate(result), result.interval("accuracy")
    assert right is not None
    text = (
        f"{percent_beside(error, bound)} of its answers are wrong, and you allowed "
        f"{100 * bound:.10g}%. It answers {percent(result.coverage)} of the rows."
    )
    if error <= bound + _ROUNDING:
        return Finding("good", f"The goal is met: {text}")
    if 1 - right.high <= bound:
        return Finding("warning", f"The goal is missed: {text} The gap is within noise.")
    return Finding("bad", f"The goal is missed: {text}")


def _error_rate(result: Evaluation) -> float:
    return 1 - (result.accuracy or 0.0)


def _floor(subject: Subject, metric: str, code: int, floor: float) -> Finding:
    result, name = subject.result, subject.name(code)
    value = result.value(metric, result.classes[code])
    if value is None:
        why = "held out" if metric == "recall" else "predicted"
        return Finding("warning", f"The goal cannot be checked: no row of {name} was {why}.")
    text = f"{metric} on {name} is {percent_beside(value, floor)}"
    if subject.focus != code and metric == "recall":
        text += f" ({count(subject.found()[code])} of {count(subject.sizes[code])})"
    text += f", and you asked for at least {100 * floor:.10g}%."
    which = "The goal" if len(_floors(subject)) == 1 else "This part of the goal"
    if value >= floor - _ROUNDING:
        return Finding("good", f"{which} is met: {text}")
    if result.class_intervals(metric)[1][code] >= floor:
        return Finding("warning", f"{which} is missed: {text} The gap is within noise.")
    return Finding("bad", f"{which} is missed: {text}")


def _plain_on_floors(subject: Subject) -> list[Finding]:
    plain, floors = _contenders(subject).get("A plain model"), _floors(subject)
    if plain and subject.abstains:
        text = f"A plain model answers every row, and {percent(_error_rate(plain))} are wrong."
        return [Finding("plain", text)]
    if plain is None or not floors or not all(subject.sizes[code] for _, code, _ in floors):
        return []
    met = all(plain.class_values(name)[code] >= floor - _ROUNDING for name, code, floor in floors)
    return [Finding("plain", f"A plain model {'meets' if met else 'misses'} the goal.")]


def _budget(subject: Subject, budget: float) -> Finding:
    assert subject.focus is not None
    share = _false_alerts(subject.result, subject.focus)[1] / subject.result.support.sum()
    text = (
        f"{percent_beside(share, budget)} of rows raise an alert, and you allowed "
        f"{100 * budget:.10g}%."
    )
    if share <= budget + _ROUNDING:
        return Finding("good", f"The goal is met: {text}")
    return Finding("warning", f"The goal is missed: {text}")


def _beats_chance(result: Evaluation, name: str) -> bool:
    interval, baseline = result.interval(name), result.baseline(name)
    return interval is not None and baseline is not None and interval.low > baseline


def _guessing(subject: Subject) -> list[Finding]:
    """Guessing can beat doing nothing, and flagging every row meets any recall floor."""
    result = subject.result
    if _beats_chance(result, "balanced_accuracy"):
        return []
    if not _beats_chance(result, "roc_auc"):
        return [Finding("bad", "These rows do not show that the model does better than guessing.")]
    if subject.accepts_mistakes:
        return []
    text = (
        f"The scores rank rows better than chance (ROC AUC {figure(result.roc_auc)}), but the "
        "predictions are not clearly better than guessing."
    )
    text += " Try another threshold." * (not subject.abstains)
    return [Finding("warning", text)]


def _ranking(result: Evaluation) -> list[Finding]:
    only = Finding("plain", f"Only the ranking is judged: {result.why_undefined('accuracy')}.")
    area = f"(ROC AUC {figure(result.roc_auc)})"
    if _beats_chance(result, "roc_auc"):
        return [Finding("good", f"The scores rank rows better than chance {area}."), only]
    return [
        Finding("bad", f"The scores do not rank rows clearly better than guessing {area}."),
        only,
    ]


def baseline_table(subject: Subject) -> Table:
    """The model and its baselines, in the goal's terms."""
    result, code, name = subject.result, subject.focus, _metric_name(subject)
    rows = []
    for who, other in _contenders(subject).items():
        found = subject.found(other)
        about = f"always {subject.name(subject.largest)}" if other is subject.idle else ""
        about = about or ("" if other is result else "an untreated forest")
        cells: dict[str, object] = {"Model": Cell(who, note=about)}
        if result.expected_cost is not None:
            cost = _total_cost(subject, other)
            cells["Cost"] = None if cost is None else Cell(money(cost), cost)
        silent = subject.unanswered * (other is result)
        if code is None:
            cells["Right"] = counted(found.sum())
            cells["Wrong"] = counted(round((subject.sizes - silent - found).sum(), 9))
            for gated in subject.goal.gated if subject.goal else ():
                cells[f"{subject.name(gated)} found"] = counted(found[gated])
            cells["Classes never found"] = int(((found == 0) & (subject.sizes > 0)).sum())
        else:
            false, alerts = _false_alerts(other, code)
            cells["Found"] = counted(found[code])
            cells["Missed"] = counted(round(subject.sizes[code] - found[code], 9))
            cells["False alerts"] = counted(false)
            if alerts and result.prevalence is not None:
                cells["False alerts"] = Cell(percent(false / alerts), false / alerts)
        if result.unanswered:
            cells["Unanswered"] = counted(round(silent.sum(), 9))
        if subject.abstains:
            cells["Error among answers"] = Cell(percent(_error_rate(other)), _error_rate(other))
        elif not subject.accepts_mistakes:
            cells[title(name)] = _value(subject, other, name)
        rows.append(cells)
    return Table(list(rows[0]), [list(row.values()) for row in rows], css_class="baselines")
