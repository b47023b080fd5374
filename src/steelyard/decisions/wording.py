"""A rule in the user's terms."""

from typing import Any

from steelyard.decisions.goals import Goal
from steelyard.decisions.rules import Rule


def rule_in_words(rule: Rule, goal: Goal, labels: list[Any]) -> str:
    sentences = [_choice(rule, goal, [f'"{label}"' for label in labels])]
    if rule.min_confidence:
        sentences.append(
            f"Abstain when the answer's probability is below {rule.min_confidence:.4g}."
        )
    return " ".join(sentences)


def _choice(rule: Rule, goal: Goal, labels: list[Any]) -> str:
    positive = 1 if goal.positive is None else goal.positive
    if (threshold := rule.threshold(positive)) is not None:
        return f"Flag {labels[positive]} when its probability reaches {threshold:.4g}."
    amount = f"column {goal.amount}" if isinstance(goal.amount, int) else str(goal.amount)
    if rule.regrets is not None and len(labels) == 2:
        return _by_amount(rule, positive, labels[positive], amount)
    if rule.regrets is not None:
        given = "" if goal.amount is None else f" at the row's {amount}"
        words = f"Give the answer with the least expected cost{given}, divided by its weight."
        if rule.alert_cost:
            words += f" For the budget, each {labels[positive]} costs {rule.alert_cost:.4g} more."
        return words
    steps = [
        f"flag {labels[code]} when its probability reaches {threshold:.4g}"
        for code, threshold in rule.thresholds.items()
    ]
    words = "; otherwise ".join(
        [*steps, "give the class with the greatest weight times probability"]
    )
    return f"{words[0].upper()}{words[1:]}."


def _by_amount(rule: Rule, positive: int, label: Any, amount: str) -> str:
    assert rule.regrets is not None
    bar, gain = rule.stakes(rule.regrets.fixed, positive)
    bar_per_amount, gain_per_amount = rule.stakes(rule.regrets.per_amount, positive)
    if not gain and not gain_per_amount and not bar_per_amount:
        return f"{'Never' if bar >= 0 else 'Always'} flag {label}."
    unit = abs(gain_per_amount or gain) or 1
    left = _formula(gain / unit, gain_per_amount / unit, amount)
    left = f"({left})" if gain and gain_per_amount else left
    right = _formula(bar / unit, bar_per_amount / unit, amount)
    times = "" if left == "1" else f" times {left}"
    return f"Flag {label} when its probability{times} exceeds {right}."


def _formula(fixed: float, factor: float, amount: str) -> str:
    if not factor:
        return f"{fixed:.4g}"
    scaled = amount if factor == 1 else f"{factor:.4g} times {amount}"
    return f"{scaled} {'-' if fixed < 0 else '+'} {abs(fixed):.4g}" if fixed else scaled
