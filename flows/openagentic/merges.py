"""Warns where one of several parallel checks can fail, and the effect after their merge still happens."""

from collections.abc import Iterator, Mapping

from sealflow.flows.catalog import NodeType
from sealflow.flows.errors import Problem
from sealflow.flows.model import NEVER, Graph
from sealflow.flows.scheduler.topology import CompiledNode, Link, Topology


def check_merges(drawing: Graph, kinds: Mapping[str, NodeType]) -> Iterator[Problem]:
    merges = [node for node in drawing.nodes if node.settles]
    for node in merges:
        if "requireAll" in node.late_settings:
            cause = "'requireAll' decides whether the node runs, so it cannot be a template"
            yield Problem("INVALID_REQUIREALL", cause, "write true or false", node.id)
    unstated = [node for node in merges if "requireAll" not in node.settings]
    if not (unstated and any(kind.branches for kind in kinds.values())):
        return
    topology, before_effects, checks = Topology(drawing), 0, {}
    for compiled in topology.compiled_nodes:
        if (kind := kinds.get(compiled.node.id)) and not compiled.node.bypass:
            if kind.is_effect(compiled.node.settings, compiled.node.late_settings):
                before_effects |= compiled.ancestors
            if kind.branches and not kind.refusal:
                checks[compiled] = _parallel_links(topology, compiled)
    for merge in (topology.by_id[node.id] for node in unstated):
        check = next((check for check, parallel in checks.items() if _is_bypassed(check, parallel, merge)), None)
        if check and merge.bit & before_effects:
            cause = f"it runs from another branch when '{check.node.id}' closes its own, and an effect follows it"
            fix = "set `requireAll: true` if every branch must pass, or `requireAll: false` if that is meant"
            yield Problem("MERGE_PASSES_CHECK", cause, fix, merge.node.id, warning=True)


def _parallel_links(topology: Topology, check: CompiledNode) -> list[Link]:
    """The edges that are taken together with one that leads to the check, and do not lead to it themselves."""
    found = []
    for links in (
        topology.entries,
        *(compiled.outgoing for compiled in topology.compiled_nodes if compiled.bit & check.upstream),
    ):
        ways = {(link.edge.on_error, link.edge.branch) for link in links if link.target.bit & check.ancestors}
        found += [
            link
            for link in links
            if not link.target.bit & check.ancestors
            and any(
                on_error == link.edge.on_error and (branch == link.edge.branch or None in (branch, link.edge.branch))
                for on_error, branch in ways
            )
        ]
    return found


def _is_bypassed(check: CompiledNode, parallel: list[Link], merge: CompiledNode) -> bool:
    """Whether only one outcome of the check leads to the merge, and a parallel branch does so too."""
    leading = [link for link in check.outgoing if link.target.bit & merge.ancestors and not link.edge.on_error]
    outcomes = {link.edge.branch for link in leading} - {NEVER}
    if len(outcomes) != 1 or None in outcomes:
        return False
    targets = sum({link.target.bit for link in parallel})
    return any(link in parallel or link.upstream & targets for link in merge.incoming if not link.upstream & check.bit)
