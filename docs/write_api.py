"""Write api.md from the public names' signatures and docstrings."""

import inspect
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from types import FunctionType

import steelyard

PAGE = Path(__file__).with_name("api.md")
SECTIONS = {
    "auto": "The default model",
    "multilabel": "Several labels a row",
    "decisions": "Decisions",
    "selection": "Cross-validation",
    "validation": "Validation schemes",
    "comparison": "Comparing methods",
    "forest": "The forest",
    "learners": "Other learners",
    "sampling": "Samplers",
    "metrics": "Evaluation",
    "monitoring": "Monitoring",
    "review": "Better labels",
    "embeddings": "Embeddings",
    "features": "Input",
    "archive": "Saved models",
    "export": "Export",
    "runtime": "Errors and notes",
}
# Other layers call these, and users have no need to.
INTERNAL = {
    "sets_from",
    *("adopt", "fit_members", "class_effects", "contributions", "counted_once", "feature_gains"),
    *("fit_and_judge", "fitted_state", "out_of_bag", "resample", "restore", "settings", "keep"),
    *("term_counter", "encoder_for", "amounts", "check", "splits", "cross_tuned", "takes_parsed"),
    "labels_at",
}
MEMBERS = FunctionType | property | cached_property
HEAD = """# API reference

Every name here is importable from `steelyard`. Classifiers follow scikit-learn's conventions, and
samplers imbalanced-learn's. For `steelyard.spark`, see [Spark](spark.md).
"""


def call(name, function):
    parameters = inspect.signature(function).parameters.values()
    bare = [it.replace(annotation=it.empty) for it in parameters if it.name not in ("self", "cls")]
    return f"{name}{inspect.Signature(bare)}"


def members(cls):
    """What a class defines itself, or takes from one of steelyard's bases, and documents."""
    for name in sorted(name for name in dir(cls) if name[0] != "_" and name not in INTERNAL):
        owner = next(base for base in cls.__mro__ if name in vars(base))
        member = vars(owner)[name]
        is_ours = owner.__module__.startswith("steelyard")
        if is_ours and isinstance(member, MEMBERS) and member.__doc__:
            yield owner, name, member


def entry(name, value, described):
    is_error = inspect.isclass(value) and issubclass(value, Exception)
    lines = [f"### {name}", "", "```text", name if is_error else call(name, value), ""]
    lines += [inspect.getdoc(value), "```", ""]
    shared = defaultdict(list)
    for owner, part, member in members(value) if inspect.isclass(value) else ():
        first = described.setdefault((owner, part), name)
        if first != name:
            shared[first].append(f"`{part}`")
            continue
        summary = " ".join(inspect.getdoc(member).split("\n\n")[0].split())
        lines.append(f"- `{call(part, member) if inspect.isfunction(member) else part}`: {summary}")
    lines += [f"- As in {first}: {', '.join(parts)}." for first, parts in shared.items()]
    return "\n".join(lines).rstrip() + "\n"


def page():
    by_layer, described = defaultdict(list), {}
    for name in steelyard.__all__:
        if not inspect.ismodule(value := getattr(steelyard, name)):
            by_layer[value.__module__.split(".")[1]].append(name)
    parts = [HEAD]
    for layer in sorted(by_layer, key=list(SECTIONS).index):
        parts.append(f"## {SECTIONS[layer]}\n")
        parts += [entry(name, getattr(steelyard, name), described) for name in by_layer[layer]]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
