"""The process of flow.yaml, as a function."""

import asyncio

from tools import Claim, check_cover, check_fraud, check_sanctions, extract, pay, reserve, write_letter

from sealflow import approval, callback, flow, set_labels


@flow
async def settle(text: str) -> str:
    claim = await extract(text)
    await set_labels(claim=claim.number)
    await asyncio.gather(check_cover(claim), check_fraud(claim), check_sanctions(claim))
    await reserve(claim)
    if claim.amount > 1000:
        question = f"Pay {claim.amount} EUR for claim {claim.number}?"
        managers = {"groups": ["managers"], "timeout": "1w"}
        await approval(question, remind_every="4h", timeout="2d", escalations=[managers])
    confirmation = await callback()
    await pay(claim, confirmation.url)
    await confirmation.wait(timeout="3d")
    return await inform(claim)


@flow(on_failure="hold")  # A letter that fails is no reason to take the money back.
async def inform(claim: Claim) -> str:
    return await write_letter(claim)
