"""The steps of a claim. The file `books.txt` stands in for the insurer's books and its bank."""

import re

from pydantic import BaseModel

from sealflow import NodeError, tool

COVER = {"P-100": 50_000, "P-200": 5_000}
LETTERS = {"en": "We have paid {amount} EUR for claim {number}."}
FIELDS = r"Claim (?P<number>\d+) by (?P<name>.+?) \((?P<language>\w+)\), policy (?P<policy>\S+): .* (?P<amount>\d+) EUR"


class Claim(BaseModel):
    number: str
    name: str
    language: str
    policy: str
    amount: int


def book(entry: str) -> None:
    with open("books.txt", "a") as books:
        books.write(entry + "\n")


def require(condition: object, problem: str) -> None:
    if not condition:
        raise NodeError(problem, permanent=True)


@tool
async def extract(text: str) -> Claim:
    if not (found := re.search(FIELDS, text)):
        raise NodeError("the text is not a claim", permanent=True)
    return Claim.model_validate(found.groupdict())


@tool
async def check_cover(claim: Claim) -> None:
    require(claim.amount <= COVER.get(claim.policy, 0), f"policy {claim.policy} does not cover this amount")


@tool
async def check_fraud(claim: Claim) -> None:
    require(claim.amount not in range(990, 1001), "the amount is just under the limit for a review")


@tool
async def check_sanctions(claim: Claim) -> None:
    require(claim.name != "Mallory", "the claimant is on the sanctions list")


@tool
async def release(claim: Claim) -> None:
    book(f"release {claim.number} {claim.amount}")


@tool(undo=release)
async def reserve(claim: Claim) -> None:
    book(f"reserve {claim.number} {claim.amount}")


@tool
async def recall(claim: Claim) -> None:
    book(f"recall {claim.number} {claim.amount}")


# This bank ignores idempotency keys, so a payment that a crash cuts off must not be sent again.
@tool(undo=recall, at_most_once=True)
async def pay(claim: Claim, notify: str) -> None:
    book(f"pay {claim.number} {claim.amount} {notify}")


@tool
async def write_letter(claim: Claim) -> str:
    require(claim.language in LETTERS, f"there is no letter in the language '{claim.language}'")
    return LETTERS[claim.language].format(amount=claim.amount, number=claim.number)
