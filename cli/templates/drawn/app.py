"""The tools that the nodes of flow.yaml call."""

from sealflow import NodeError, tool

PRICES = {"kettle": 40, "lamp": 120}


@tool
def list_price(product: str) -> int:
    if product not in PRICES:
        raise NodeError(f"there is no product '{product}'", permanent=True)
    return PRICES[product]


@tool
def write_quote(price: int, percent: int) -> str:
    return f"Your price is {price * (100 - percent) / 100:.2f} EUR."
