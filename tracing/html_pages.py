"""Writes HTML pages that have no script and nothing to load. Every value in them is escaped by `cell`."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import Any

from sealflow.tracing.cells import cell_text

_LONGEST_TEXT = 2000
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }}
body {{ max-width: 70rem; margin: 2rem auto; padding: 0 1rem }}
h1 {{ font-size: 1.5rem; overflow-wrap: anywhere }} h2 {{ font-size: 1.1rem; margin-top: 2rem }}
table {{ width: 100%; border-collapse: collapse }}
th, td {{ padding: .3rem .8rem .3rem 0; border-bottom: 1px solid #8884; text-align: left; vertical-align: top }}
td {{ white-space: pre-wrap; overflow-wrap: anywhere; unicode-bidi: isolate }}
.signed, .unsigned {{ padding: .7rem 1rem; border-left: 4px solid #2a8a4a; background: #2a8a4a22 }}
.unsigned {{ border-color: #c47f00; background: #c47f0022 }}
.track {{ width: 16rem; max-width: 30vw }}
.bar {{ height: .8rem; margin-top: .3rem; min-width: 2px; background: #3b74c9; print-color-adjust: exact }}
</style>
<h1>{title}</h1>
"""


class Markup(str):
    """Text that we wrote as HTML ourselves."""


def cell(value: Any) -> str:
    if isinstance(value, Markup):
        return value
    text = cell_text(value)
    return escape(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…")


def banner(text: str, *, is_good: bool) -> str:
    return f'<p class="{"signed" if is_good else "unsigned"}">{cell(text)}</p>\n'


def section(title: str, heads: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    yield f"<h2>{cell(title)}</h2>\n"
    head, is_empty = "".join(f'<th scope="col">{cell(name)}</th>' for name in heads), True
    for row in rows:
        if is_empty:
            yield f"<table>{head and f'<tr>{head}</tr>'}\n"
        yield f"<tr>{''.join(f'<td>{cell(value)}</td>' for value in row)}</tr>\n"
        is_empty = False
    yield "<p>None.</p>\n" if is_empty else "</table>\n"


def page(title: str, parts: Iterable[Iterable[str] | str]) -> Iterator[str]:
    yield _HEAD.format(title=cell(title))
    for part in parts:
        yield from (part,) if isinstance(part, str) else part
    yield "</html>\n"
