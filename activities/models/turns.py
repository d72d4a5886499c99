"""The one way in which a node asks a model: durable, streamed, retried and accounted for."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import TYPE_CHECKING, Any

import msgspec

from sealflow.activities.errors import NodeError
from sealflow.activities.extras import import_late
from sealflow.activities.model_messages import Part, Prompt, Reply
from sealflow.activities.models.costs.allowance import held_to_reservation, most_for_reply
from sealflow.activities.models.costs.budgets import within_budgets
from sealflow.activities.models.costs.pricing import cost_of, rates_for
from sealflow.activities.models.endpoints import find_endpoint
from sealflow.activities.models.errors import TRANSIENT, ModelError, WindowFull
from sealflow.activities.models.prompts import masked_prompt
from sealflow.activities.models.recording import clear_prompt
from sealflow.activities.models.references import ModelRef
from sealflow.activities.models.streaming import TokenStream
from sealflow.activities.models.trimming import without_oldest_turns
from sealflow.activities.net.throttling import LONGEST_WAIT
from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.user_code.current import check_destination
from sealflow.flows.errors import SealflowError
from sealflow.flows.request_retries import RetryPolicy
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.events.nodes import ModelUsage
from sealflow.settings.config import Config
from sealflow.store.models.budgets import Amount

if TYPE_CHECKING:
    from sealflow.activities.models.wire.clients import Clients

_USUAL_RETRIES = RetryPolicy(jitter="equal", recoverable_statuses={"408": [], "409": [], "429": []})
_NO_RETRIES = RetryPolicy(max_attempts=0)
_NO_TOKENS = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


@asynccontextmanager
async def open_clients(config: Config) -> AsyncIterator["Clients"]:
    await import_late("sealflow.activities.models.wire.request")
    async with (await import_late("sealflow.activities.models.wire.clients")).Clients.open(config) as clients:
        yield clients


async def ask_model(context: NodeContext, key: str, model: ModelRef, prompt: Prompt, *, afresh: bool = False) -> Reply:
    """One turn of a model. Once it has answered under this `key`, it is never asked again.

    With `afresh`, a retry of the node does ask again: for a node that may have failed because of the reply.
    """
    retries, failures, faults = model.retries or usual_retries(context), context.failures if afresh else 0, 0
    for number in count(1):
        unit = unit_keys.model_request(key, number, failures)
        outcome = await _RequestAttempt(context, model, prompt, key, unit, number, retries, faults).run()
        if "fault" not in outcome:
            return _noted(context, msgspec.convert(outcome, Reply))
        if outcome.get("trimmed"):
            prompt = without_oldest_turns(prompt) or prompt
        else:
            faults += 1
            await context.sleep(unit_keys.inside(unit, "pause"), outcome["seconds"])
    raise AssertionError("count() has no end")


def usual_retries(context: NodeContext) -> RetryPolicy:
    """A node with a retry policy of its own gets exactly the tries that it asks for."""
    attempt = attempt_of(context)
    return _NO_RETRIES if attempt.activation.node.policy.retry or attempt.at_most_once else _USUAL_RETRIES


def pause_after(error: NodeError, retries: RetryPolicy, earlier_faults: int) -> float | None:
    """How long to wait before the next try, or None if there is to be none."""
    status, asked = error.details.get("status"), error.details.get("retryAfter", 0)
    covered = retries.covers(status, str(error)) if status else error.reason in TRANSIENT
    hopeless = error.reason == Reason.MODEL_NO_QUOTA or asked > LONGEST_WAIT
    if hopeless or not covered or earlier_faults >= retries.max_attempts:
        return None
    return asked or retries.delay(earlier_faults, status, Random())


def _noted(context: NodeContext, reply: Reply) -> Reply:
    if masker := attempt_of(context).masker:
        masker.note_reply(reply.content)
        masker.note_reply(reply.thinking)
    return reply


@dataclass
class _RequestAttempt:
    """One request, as one unit. A fault that will be retried is its result, so a retry of the node goes past it."""

    context: NodeContext
    model: ModelRef
    prompt: Prompt
    call: str
    unit: str
    number: int
    retries: RetryPolicy
    earlier_faults: int
    is_budgeted: bool = False

    async def run(self) -> dict[str, Any]:
        account_if_lost(self.context, self.unit, self.model.provider, self.model.model)
        announce = await clear_prompt(self.context, self.unit, self.call, self.model, self.prompt)
        async with within_budgets(self.context, self.unit, self._most) as self.is_budgeted:
            result: dict[str, Any] = await self.context.call(
                self.unit, self._work, name="model", for_model=True, announce=announce
            )
        return result

    async def _most(self) -> Amount:
        if attempt_of(self.context).host.resources.interceptor:
            return Amount(0, 0)  # A test's stand-in has no endpoint, and so no price.
        return await most_for_reply(self.context, self.model, self.prompt)

    async def _work(self) -> Reply | dict[str, Any]:
        try:
            return await self._request()
        except ModelError as error:
            if isinstance(error, WindowFull) and without_oldest_turns(self.prompt):
                fault = {"fault": str(error), "seconds": 0, "trimmed": True}
            elif (seconds := pause_after(error, self.retries, self.earlier_faults)) is not None:
                fault = {"fault": str(error), "seconds": seconds}
            else:
                raise
            recorded = attempt_of(self.context).emit(
                {"type": "node_progress", "call": self.call, "eventType": "model_retry", "payload": fault}
            )
            return dict(recorded["payload"])  # Masked as an error is, and not as a result.

    async def _request(self) -> Reply:
        context = self.context
        if not (intercept := attempt_of(context).host.resources.interceptor):
            return await self._ask_provider()
        answer = await intercept("model", self.model, masked_prompt(context, self.prompt), self._ask_provider)
        return answer if isinstance(answer, Reply) else self._as_if_streamed(answer)

    def _as_if_streamed(self, parts: list[Part]) -> Reply:
        """A stand-in's reply, with the events that a provider's has."""
        reply = Reply(parts, "stand-in", self.model.model, _NO_TOKENS, 0)
        tokens = self._tokens()
        tokens.begin(reply.model)
        tokens.add("text", reply.content)
        tokens.end("tool_use" if reply.tool_calls else "end_turn")
        account(self.context, self.unit, reply.provider, reply.model, reply.usage, reply.cost)
        return _noted(self.context, reply)

    def _tokens(self) -> TokenStream:
        return TokenStream(self.context, self.call, self.context.attempt + self.number - 1)

    async def _ask_provider(self) -> Reply:
        context = self.context
        endpoint = await find_endpoint(context, self.model)
        # A cloud's own library picks its host, which a secret therefore allows by the provider's name.
        check_destination(endpoint.url or f"https://{endpoint.provider}")
        rates = await rates_for(context, endpoint)
        clients = await context.resource(open_clients)
        from sealflow.activities.models.wire.request import Exchange

        tokens, prompt = self._tokens(), held_to_reservation(endpoint, self.prompt) if self.is_budgeted else self.prompt
        exchange = await Exchange.prepare(context, clients, endpoint, masked_prompt(context, prompt), tokens)
        parts = None
        try:
            parts = await exchange.run()
        finally:
            tokens.stop()
            read, written = exchange.cached
            cost = cost_of(endpoint, exchange.model_name, exchange.usage, read, rates, cache_writes=written)
            account(
                self.context,
                self.unit,
                endpoint.provider,
                exchange.model_name,
                exchange.usage,
                cost,
                requested=endpoint.model,
                failed=parts is None,
            )
        return _noted(context, Reply(parts, endpoint.provider, exchange.model_name, exchange.usage, cost))


def account(
    context: NodeContext,
    unit: str,
    provider: str | None,
    model: str,
    usage: dict[str, int] | None,
    cost: float | None,
    *,
    requested: str | None = None,
    failed: bool = False,
) -> None:
    """Record what one request used, which charges it to the run's budgets."""
    event: ModelUsage = {
        "type": "model_usage",
        "unit": unit,
        "provider": provider,
        "model": model,
        "usage": usage,
        "cost": cost,
    }
    if requested and requested != model:
        event["requestedModel"] = requested
    if failed:
        event["failed"] = True
    with suppress(SealflowError):  # The attempt is over, and whoever takes the node over accounts for it.
        attempt_of(context).emit(event)


def account_if_lost(context: NodeContext, unit: str, provider: str | None, model: str) -> None:
    """If a worker died in the middle of this request, the provider may have billed it."""
    lost = attempt_of(context).activation.units.get(unit)
    if lost and not lost.result and not lost.notes:
        account(context, unit, provider, model, None, None, failed=True)
