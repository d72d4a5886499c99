"""Stands in for a shop's database, its bank and its mail server. The bank keeps its books in `bank.txt`."""

import os
import time
from pathlib import Path

from pydantic import BaseModel

BOOKS = Path("bank.txt")


class Order(BaseModel):
    amount: int
    language: str = "en"


ORDERS = {
    "A-1": Order(amount=25),
    "A-2": Order(amount=40),
    "A-3": Order(amount=900),
    "A-4": Order(amount=60, language="de"),
    "A-5": Order(amount=75, language="de"),
}


def _books() -> list[str]:
    return BOOKS.read_text().splitlines() if BOOKS.exists() else []


def _book_once(entry: str) -> None:
    if entry not in _books():
        with BOOKS.open("a") as books:
            books.write(entry + "\n")


def transfer(order: str, amount: int, key: str) -> None:
    _book_once(f"paid {amount} EUR for {order}, key {key}")


def reverse_transfer(key: str) -> None:
    """Reverse the transfer that was made with this key, if there is one."""
    for entry in _books():
        if entry.startswith("paid") and entry.endswith(key):
            _book_once(entry.replace("paid", "took back", 1))


def send_mail(text: str) -> str:
    while os.environ.get("MAIL_SERVER") == "stuck":
        time.sleep(1)
    return text
