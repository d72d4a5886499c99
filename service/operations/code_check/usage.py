"""The server's side of a check: which code its saved flows and open runs use."""

from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from dataclasses import asdict

from sealflow.activities.engine.folding import Folded
from sealflow.activities.services import Services
from sealflow.flows.errors import SealflowError
from sealflow.flows.model import Flow
from sealflow.flows.scheduler.run_state import RunState
from sealflow.service.loading.subflows import called_by
from sealflow.service.operations.code_check.remaining import UNDECIDED, Remaining, remaining_nodes, whole
from sealflow.service.operations.code_check.signatures import signatures_of
from sealflow.service.replies.code_check import CodeUsage, OpenRun, PendingCall, RemainingNode
from sealflow.store.runs.records import RunRecord
from sealflow.store.saved_flows.open_flows import OpenFlows

Suspects = Mapping[str, Collection[int]]
"""The positions of the nodes that are in doubt, by their flow's digest."""


async def usage_in(services: Services, tenant: str | None) -> CodeUsage:
    store = OpenFlows(services.database, tenant)
    flows = {flow.digest: flow for reachable in (await _reachable(services, store)).values() for flow in reachable}
    return {
        "tenant": tenant,
        "tools": signatures_of(services.registry),
        "limits": asdict(services.limits),
        "savedFlows": [
            {
                "tenant": saved.tenant,
                "id": saved.id,
                "slug": saved.slug,
                "name": saved.name,
                "version": saved.version,
                "definition": saved.definition,
            }
            for saved in await store.published()
        ],
        "runFlows": [flow.attachment.decode() for flow in flows.values()],
        "openRuns": await store.count_runs(),
    }


async def _reachable(services: Services, store: OpenFlows) -> dict[tuple[str, str], list[Flow]]:
    """Map each flow that an open run has begun to itself and every stored version of the flows that it may call."""
    versions: dict[str, dict[str | None, list[Flow]]] = {}
    found = {}
    for tenant, digest in await store.entered():
        flows = found[tenant, digest] = [await services.flows.get(tenant, digest)]
        if called_by(flows[0], services.registry) and tenant not in versions:
            versions[tenant] = {}
            for stored in await store.called(tenant):
                called = await services.flows.get(tenant, stored)
                versions[tenant].setdefault(called.called_as, []).append(called)
        names: set[str] = set()
        for flow in flows:
            for name in set(called_by(flow, services.registry)) - names:
                names.add(name)
                flows += versions[tenant].get(name, ())
    return found


async def runs_in_doubt(services: Services, tenant: str | None, suspects: Suspects) -> AsyncIterator[OpenRun]:
    """Yield the open runs of the flows that have suspects, each with those that it can still run."""
    store = OpenFlows(services.database, tenant)
    reachable = await _reachable(services, store)
    wanted = {key for key, flows in reachable.items() if any(flow.digest in suspects for flow in flows)}
    async for record in store.runs_of(wanted):
        run: OpenRun = {"tenant": record.tenant, "id": record.id, "code": {}, "nodes": []}
        try:
            state = (await Folded.load(services, record)).state
            run["code"], run["nodes"] = state.code, await _remaining_suspects(services, record, state, suspects)
            state.release()
        except SealflowError as error:
            run["error"] = str(error)
        yield run


async def _remaining_suspects(
    services: Services, record: RunRecord, state: RunState, suspects: Suspects
) -> list[RemainingNode]:
    found: dict[tuple[int, int], RemainingNode] = {}
    pending, pins = [] if state.ending else list(remaining_nodes(state)), dict(state.start.get("subflows", {}))
    for remaining in pending:
        flow, node = remaining.flow, remaining.node
        kind = services.registry.node_types.get(node.type)
        calls = kind and kind.calls and remaining.may_open_scopes and not node.bypass and node.settings[kind.calls]
        if digest := pins.pop(calls, None):
            called = await services.flows.get(record.tenant, digest)
            pending += whole(called, [called.graph])
        if flow.digest in suspects and (index := _positions(flow).get(id(node), -1)) in suspects[flow.digest]:
            described: RemainingNode = {
                "flowDigest": flow.digest,
                "index": index,
                "calls": [*_pending_calls(remaining)],
            }
            if remaining.input is not UNDECIDED and node.type == "tool" and "arguments" not in node.settings:
                described["input"] = remaining.input
            if remaining.undo_call:
                tool, arguments = remaining.undo_call
                described |= {"onlyUndo": True, "calls": [{"tool": tool, "arguments": arguments}]}
            found[id(node), id(remaining.undo_call or remaining.activation or remaining.input)] = described
    return list(found.values())


def _positions(flow: Flow) -> dict[int, int]:
    if "positions" not in flow.prepared:
        flow.prepared["positions"] = {id(node): index for index, node in enumerate(flow.graph.all_nodes())}
    positions: dict[int, int] = flow.prepared["positions"]
    return positions


def _pending_calls(remaining: Remaining) -> Iterator[PendingCall]:
    for unit in remaining.activation.units.values() if remaining.activation else ():
        asked = unit.opened
        # A tool node has one call, which is yet to be made even if it has been approved.
        if (
            asked["type"] == "approval_required"
            and "toolName" in asked
            and (not unit.result or remaining.node.type == "tool")
        ):
            yield {"tool": asked["toolName"], "arguments": asked["arguments"]}
