"""A run's report as one HTML page."""

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from sealflow.flows.scheduler.run_state import OUTCOMES
from sealflow.flows.values import as_text
from sealflow.replay.report import ModelUse, Report, Span
from sealflow.tracing.comparison import Event
from sealflow.tracing.html_pages import Markup, banner, page, section
from sealflow.tracing.verifier import Verified

_ACTS = {
    "approval_escalated": "escalated",
    "input_escalated": "escalated",
    "request_delegated": "delegated to {to}",
    "input_received": "answered",
    "wait_end": "timed out",
    "execution_paused": "paused the run",
    "execution_resumed": "resumed the run",
    "execution_stopping": "stopped the run",
}
_REQUEST_FIELDS = ("message", "title", "arguments", "digest")
_RESULTS = {"node_complete": "completed", "node_fallback": "fell back", "node_error": "failed"}


def render(report: Report, verified: Verified, *, signed: bool) -> str:
    seal = verified.seal
    verdict = f"The seal was checked with key {seal.key_id}, and is valid."
    if not signed:
        verdict = "The signature was NOT checked, so this page proves nothing. Make it again with --public-key."
    if seal.state == "open":
        verdict += " The run had not ended, and may have gone on."
    if verified.redacted:
        verdict += f" {verified.redacted} events are redacted, so names and totals may be incomplete."
    models = ((name, use.calls, use.tokens, _money([use])) for name, use in report.models.items())
    shown = f", first {len(report.spans):,} of {report.executions:,}" if report.executions > len(report.spans) else ""
    sections: list[Iterable[str]] = [
        banner(verdict, is_good=signed),
        section("Run", (), _facts(report, verified)),
        section("People", ("Time", "Who", "Did", "Node", "Request", "Comment"), (_act(*act) for act in report.acts)),
        section("Models", ("Model", "Calls", "Tokens", "Cost"), models),
        section("Tools", ("Tool", "Uses"), (+report.tools).items()),
        section("Secrets", ("Name", "Nodes given it"), (+report.secrets).items()),
        section(f"Timeline{shown}", ("Node", "Type", "Result", "Seconds", ""), (_row(report, s) for s in report.spans)),
    ]
    return "".join(page(f"{report.flow_name or 'Run'}: {seal.execution_id}", sections))


def _facts(report: Report, verified: Verified) -> Iterable[tuple[str, Any]]:
    ending, fork, uses = report.ending or {}, report.fork, report.models.values()
    facts = {
        "Tenant": verified.seal.tenant_id,
        "Outcome": OUTCOMES.get(verified.outcome or "", "none yet"),
        "Error": ending.get("error"),
        "Started": report.start["timestamp"],
        "Started by": _who(report.start, "startedBy"),
        "Ended": ending.get("timestamp"),
        "Cost": _money(uses),
        f"{(fork or {}).get('continuation', 'fork').capitalize()} of": fork and _parent_of(fork),
        "Flow digest": verified.flow_digest,
        "Content hash": verified.seal.content_hash,
    }
    return ((name, value) for name, value in facts.items() if value)


def _money(uses: Collection[ModelUse]) -> str:
    """The cost by the rule of the API's `cost`, in the dashboard's words."""
    dollars = sum(use.cost for use in uses)
    amount = "<$0.000001" if 0 < dollars < 5e-7 else re.sub("0{1,4}$", "", f"${dollars:,.6f}")
    if any(use.unpriced for use in uses) or (uses and all(use.calls == use.unmetered for use in uses)):
        return f"at least {amount}" if dollars else "price unknown"
    return amount


def _who(event: Event, name: str = "by") -> str:
    person = event.get(name) or {}
    known = ", ".join(dict.fromkeys(filter(None, (person.get("userId"), person.get("email")))))
    return "(redacted)" if "redacted" in event else known


def _node(event: Event) -> str:
    return "/".join(filter(None, (event.get("path"), event.get("nodeId"))))


def _act(event: Event, request: Event | None) -> Sequence[Any]:
    did = _ACTS.get(event["type"]) or ("approved" if event.get("approved") else "rejected")
    did = did.format(to=event.get("to", "(redacted)"))
    asked = {name: value for name, value in (request or {}).items() if name in _REQUEST_FIELDS and value}
    shown = "\n".join(f"{name}: {as_text(value)}" for name, value in asked.items())
    return event["timestamp"], _who(event), did, _node(event), shown, event.get("comment") or event.get("error")


def _row(report: Report, span: Span) -> Sequence[Any]:
    result = span.result or {}
    zero, begin, end, last = (
        datetime.fromisoformat(event["timestamp"]).timestamp()
        for event in (report.start, span.start, result or report.last, report.last)
    )
    scale = 100 / max(last - zero, 0.001)
    blocked_reason = f"margin-left:{(begin - zero) * scale:.2f}%;width:{(end - begin) * scale:.2f}%"
    outcome = "inherited" if result.get("inherited") else _RESULTS.get(result.get("type", ""), "not finished")
    return (
        _node(span.start),
        span.start.get("nodeType"),
        f"{outcome}: {result['error']}" if result.get("error") else outcome,
        f"{end - begin:,.3f}",
        Markup(f'<div class="track"><div class="bar" style="{blocked_reason}"></div></div>'),
    )


def _parent_of(fork: Event) -> str:
    start = f", from node {fork['fromNode']}" if "fromNode" in fork else ""
    return f"{fork['parentId']} ({fork['parentContentHash']}){start}"
