"""Sends a command to its multi-label form when its options, its model or its file call for that."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args

import typer

from steelyard.cli.model_kind import is_multilabel_model
from steelyard.cli.options import Labels, LabelSeparator, as_list
from steelyard.runtime.errors import InputError

_REASONS = {
    "spark": "the labels share their work on one machine",
    "method": "a sampler cannot balance one label of a row without changing its others",
    "costs": "each label is decided alone, so set its threshold",
    "positive": "every label is a positive class of its own",
    "min_confidence": "each label is decided alone, so set its threshold with retune",
    "by": "evaluate each segment's rows as a file of their own",
    "screening": "its figures are for one class against the rest",
    "max_error": "no row is left unanswered, so set --min-precision for a label",
    "coverage": "the answer is already a set of labels, so set --min-recall with retune",
}


def or_multilabel(command: Callable[..., None]) -> Callable[..., None]:
    """Let --label repeat, add --label-separator, and run the namesake in `multilabel_commands`.

    An option that the namesake does not take is refused, unless it is at its default.
    """
    own = inspect.signature(command).parameters

    @functools.wraps(command)
    def dispatched(**arguments: Any) -> None:
        separator, labels = arguments.pop("label_separator", None), arguments.get("label") or []
        if separator == "":
            raise InputError("--label-separator is empty. Give the text between two labels.")
        models = as_list(arguments.get("data" if command.__name__ == "inspect" else "model"))
        read = None
        if not (separator or len(labels) > 1 or any(map(is_multilabel_model, models))):
            try:
                command(**arguments | ({"label": labels[0]} if labels else {}))
                return
            except InputError as error:
                from steelyard.cells.label_column import SeveralLabelsError

                if not isinstance(error, SeveralLabelsError):
                    raise
                read, arguments["label"] = error.table, labels or [error.column]

        from steelyard.cli import multilabel_commands

        handler = getattr(multilabel_commands, command.__name__)
        taken = inspect.signature(handler).parameters
        for name, value in arguments.items():
            if name not in taken and value not in (own[name].default, [], ()):
                reason = f": {_REASONS[name]}" if name in _REASONS else ""
                option = name.replace("_", "-")
                raise InputError(
                    f"--{option} does not apply with several labels a row{reason}. Leave it out."
                )
        arguments |= {"label_separator": " " if separator == "space" else separator, "read": read}
        handler(**{name: value for name, value in arguments.items() if name in taken})

    return _with_label_options(dispatched, Labels, LabelSeparator)


def refuses_multilabel(reason: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """For a command that needs one label a row. A repeated --label would else mean the last one."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def checked(*, label: list[str] | None, label_separator: str | None, **rest: Any) -> None:
            labels, models = label or [], as_list(rest.get("model"))
            if label_separator or len(labels) > 1 or any(map(is_multilabel_model, models)):
                raise InputError(
                    f"{command.__name__} does not apply with several labels a row: {reason}. "
                    "Run it for one label at a time, as a column of 0 and 1."
                )
            command(label=labels[0] if labels else None, **rest)

        usual = get_args(inspect.signature(command).parameters["label"].annotation)[1]
        hidden = Annotated[str | None, typer.Option(hidden=True)]
        return _with_label_options(checked, Annotated[list[str] | None, usual], hidden)

    return decorate


def _with_label_options(
    wrapper: Callable[..., None], labels: Any, separator: Any
) -> Callable[..., None]:
    """Give Typer these annotations for --label and --label-separator."""
    parameters = []
    for parameter in inspect.signature(wrapper).parameters.values():
        parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
        if parameter.name == "label":
            label = parameters.pop().replace(annotation=labels)
            parameters += [label, label.replace(name="label_separator", annotation=separator)]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {it.name: it.annotation for it in parameters}
    return wrapper
