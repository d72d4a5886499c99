"""Replies about a ledger's time-stamps."""

from typing_extensions import TypedDict


class LedgerStamp(TypedDict):
    size: int
    root: str
    stampedAt: str
    """By the authority's clock."""
