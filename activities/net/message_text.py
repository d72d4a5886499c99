"""Keeps users' text plain in the messages that are sent to people."""

import html
import re


def one_line(text: str) -> str:
    return " ".join("".join(each if each.isprintable() or each > "\xa0" else " " for each in text).split())


def as_slack_text(text: str) -> str:
    return without_broadcasts(html.escape(text, quote=False))


def without_broadcasts(text: str) -> str:
    return re.sub(r"@(?=everyone\b|here\b|channel\b)", "@\N{ZERO WIDTH SPACE}", text)
