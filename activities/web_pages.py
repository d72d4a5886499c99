"""The text that a browser shows of an HTML page, as Markdown."""

import re
from contextlib import suppress
from typing import NamedTuple

import turbohtml
from turbohtml import Document, Element, Markdown, Text, cssom

from sealflow.activities.text_marks import Level, numeral, shifted, struck_out, tick

_NEVER_SHOWN = (
    "head, title, script, style, template, iframe, datalist, rp, rt, annotation, dialog:not([open]), [hidden]"
)
_BLOCKS = "p, div, br, li, tr, h1, h2, h3, h4, h5, h6"
_LEVELS: dict[str, Level] = {"sup": "raised", "super": "raised", "sub": "lowered"}
_NUMERALS = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
_MATH: dict[str, list[Level]] = {"msup": ["raised"], "msub": ["lowered"], "msubsup": ["lowered", "raised"]}


class Page(NamedTuple):
    title: str
    text: str


def read_page(markup: str, *, links: bool) -> Page:
    """With `links`, the text keeps the page's links and emphasis."""
    page = turbohtml.parse(markup, positions=False)
    title = found.text.strip() if (found := page.select_one("title")) else ""
    struck = _struck_by_style_sheets(page)
    # The styles are all computed first, as each change to the page discards those that are known.
    styled = [(element, *_layout(element)) for element in page.select("body *")]
    for element, display, alignment in reversed(styled):
        if display == "none" or element.matches(_NEVER_SHOWN):
            element.decompose()
        elif (text := _own_text(element, alignment)) is not None:
            element.replace_with(Text(text))
        else:
            _as_laid_out(element, display, element in struck)
    for element in page.select("head"):
        element.decompose()
    options = Markdown(
        links=Markdown.Links(ignore=not links, autolink=False),
        images=Markdown.Images("ignore"),
        tables=Markdown.Tables(cell_blocks="text"),
        escaping=Markdown.Escaping("none", asterisks=False, underscores=False),
        strip=None if links else ("b", "strong", "i", "em"),
    )
    return Page(title, page.to_markdown(options).replace("\xad", "").strip())


def _layout(element: Element) -> tuple[str, str]:
    style = cssom.computed_style(element)
    is_invisible = style["visibility"] != "visible" and not element.select_one("[style*=visible]")
    return "none" if is_invisible else style["display"], style["vertical-align"]


def _struck_by_style_sheets(page: Document) -> set[Element]:
    """The library's cascade leaves out `text-decoration`."""
    struck = set(page.select("[style*=line-through]"))
    for sheet in page.select("style"):
        for rule in cssom.StyleSheet(sheet.text).rules if "line-through" in sheet.text else ():
            if any(
                "line-through" in (rule.style.get(name) or "") for name in ("text-decoration", "text-decoration-line")
            ):
                with suppress(ValueError):  # A browser also skips a selector that it does not know.
                    struck.update(page.select(rule.selector_text))
    return struck


def _own_text(element: Element, alignment: str) -> str | None:
    """What stands for a control, a formula or raised text, whose Markdown would not show it."""
    level = _LEVELS.get(alignment) or _LEVELS.get(element.tag)
    if level and element.tag not in ("td", "th", "tr", "tbody") and not element.select_one(_BLOCKS):
        return shifted(element.text, level)
    match element.tag:
        case "input":
            kind = (element.attr("type") or "").lower()
            if kind in ("checkbox", "radio"):
                return f" {tick(element.checked)} "
            return "" if kind in ("hidden", "password") else f" {element.attr('value') or ''} "
        case "select":
            chosen = element.select("option[selected]") or element.select(":scope:not([multiple]) option")[:1]
            return f" {', '.join(option.text.strip() for option in chosen)} "
        case "mfrac":
            return "/".join(part if part.isalnum() else f"({part})" for part in _parts(element))
        case "msqrt":
            return f"√({element.text.strip()})"
        case name if name in _MATH:
            return "".join(map(shifted, _parts(element), ["base", *_MATH[name]]))
    return None


def _parts(element: Element) -> list[str]:
    return [re.sub(r"\s", "", child.text) for child in element.children if child.text.strip()]


def _as_laid_out(element: Element, display: str, is_struck: bool) -> None:
    if is_struck and element.tag not in ("s", "del", "strike"):
        for holder in element.select("td, th, li, p") or [element]:
            holder.wrap_children(Element("del"))
    if element.tag == "table":
        _table(element)
    elif element.tag == "ol" and (style := _NUMERALS.get(element.attr("type") or "")):
        start = element.attr("start") or ""
        for number, item in enumerate(element.select(":scope > li"), int(start) if start.isdecimal() else 1):
            (item.select_one(":scope > p") or item).insert(0, Text(f"{numeral(number, style)}. "))
        element.wrap(Element("ul"))
        element.unwrap()
    elif element.tag in ("button", "textarea", "text") or display == "table-cell":
        element.insert_after(Text(" "))
    elif display.endswith(("flex", "grid")):
        for child in element.select(":scope > *"):
            child.insert_after(Text(" "))
    if display == "block" and element.tag in ("span", "a", "label", "b", "strong", "small"):
        element.wrap(Element("div"))


def _table(table: Element) -> None:
    """Give a merged cell's text to each place that it covers, and take apart a table that only lays out the page."""
    if table.attr("role") == "presentation" or table.select_one("table, h1, h2, h3"):
        for part in [table, *table.select(":scope > *, :scope > * > tr, :scope > * > tr > *")]:
            part.wrap(Element("div"))
            part.unwrap()
    elif table.select_one("[rowspan], [colspan]"):
        for element in table.select(_BLOCKS):
            element.insert_after(Text(" "))
        for element in table.select("s, del, strike")[::-1]:
            element.replace_with(Text(struck_out(element.text)))
        rows = [Element("tr", None, [Element("td", None, [Text(text)]) for text in row]) for row in table.rows()]
        table.replace_with(Element("table", None, [*table.select("caption"), Element("tbody", None, rows)]))
