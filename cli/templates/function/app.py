"""Refunds an order. A person approves a large refund, the bank pays it, and the customer gets a receipt."""

import services

from sealflow import NodeError, approval, context, flow, tool

RECEIPTS = {"en": "We have refunded {amount} EUR for order {order}."}


@tool
def look_up(order: str) -> services.Order:
    if order not in services.ORDERS:
        raise NodeError(f"there is no order {order}", permanent=True)
    return services.ORDERS[order]


@tool
def take_back(effect_key: str) -> None:
    services.reverse_transfer(effect_key)


@tool(undo=take_back)
def pay(order: str, amount: int) -> None:
    # A call that a crash cuts off is made again with the same key, by which the bank spots the repeat.
    services.transfer(order, amount, key=context().idempotency_key)


@tool
def send_receipt(order: str, amount: int, language: str) -> str:
    if language not in RECEIPTS:
        raise NodeError(f"there is no receipt in the language '{language}'", permanent=True)
    return services.send_mail(RECEIPTS[language].format(order=order, amount=amount))


# With "hold", a run that fails leaves its payment standing until you retry the run or undo it.
@flow(on_failure="hold")
async def refund(order: str) -> str:
    found = await look_up(order)
    if found.amount > 100:
        await approval(f"Refund {found.amount} EUR for order {order}?")
    await pay(order, found.amount)
    return await send_receipt(order, found.amount, found.language)
