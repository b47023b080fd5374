"""Templates to self-contained pages, in which users' text stays text."""

import functools
from collections.abc import Iterable
from typing import Any

import jinja2
from markupsafe import Markup

from steelyard.report import wording
from steelyard.report.sections import Question, Section
from steelyard.runtime.output import PathLike, atomic_output
from steelyard.runtime.printable import percent, printable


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
        "percent": percent,
        "shortened": wording.shortened,
    }
    environment.globals["kind"] = lambda part: type(part).__name__
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def write_page(path: PathLike, template: str, **context: Any) -> None:
    """Write a template of ``templates/`` that extends ``page.html.j2``."""
    page = render(template, **context).encode()
    with atomic_output(path) as stream:
        stream.write(page)


def write_sections(path: PathLike, title: str, subtitle: str, sections: Iterable[Section]) -> None:
    """Write a page of sections, each under its question, with contents."""
    shown = [section for section in sections if section.parts]
    chapters = {
        question: own
        for question in Question
        if (own := [section for section in shown if section.question is question])
    }
    write_page(path, "sections.html.j2", title=title, subtitle=subtitle, chapters=chapters)


def fragment(template: str, **context: Any) -> Markup:
    """A rendered template, as a part of a `Section`."""
    return Markup(render(template, **context))
