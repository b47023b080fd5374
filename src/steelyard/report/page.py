"""Templates to self-contained pages, in which users' text stays text."""

import functools
from typing import Any

import jinja2
from markupsafe import Markup

from steelyard.report import wording
from steelyard.runtime.output import PathLike, atomic_output
from steelyard.runtime.printable import printable


def _harmless(value: object) -> object:
    return value if isinstance(value, Markup) else printable(value)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("steelyard.report"),
        autoescape=True,
        finalize=_harmless,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "figure": wording.figure,
        "span": wording.span,
        "short_span": wording.short_span,
        "rows": wording.count,
        "brief": wording.brief,
        "percent": wording.percent,
        "shortened": wording.shortened,
    }
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def write_page(path: PathLike, template: str, **context: Any) -> None:
    """Write a template of ``templates/`` that extends ``page.html.j2``."""
    page = render(template, **context).encode()
    with atomic_output(path) as stream:
        stream.write(page)
