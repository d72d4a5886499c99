"""What needs attention among the runs that one user sees."""

from sealflow.activities.services import Services
from sealflow.service.audit.traces import heading_of, listed
from sealflow.service.replies.overview import FailureGroup, Overview, StuckRun
from sealflow.service.runs.indexing import PROMPT_SECONDS, index_earlier_runs
from sealflow.store.access.visibility import Visibility
from sealflow.store.runs.trouble import failures_by_cause, runs_due_since, stalled_runs
from sealflow.tracing.lines import timestamp

_MOST_CAUSES = 20


async def overview_of(services: Services, visibility: Visibility, since: str, silent_seconds: float) -> Overview:
    tenant = visibility.tenant
    is_complete = await index_earlier_runs(services, tenant, failures=True, seconds=PROMPT_SECONDS)
    groups, is_capped = await failures_by_cause(visibility, since=since)
    shown = groups[:_MOST_CAUSES]
    failures: list[FailureGroup] = [
        {
            "cause": group.cause,
            "count": group.runs,
            "error": run["error"],
            "error_node_id": run["error_node_id"],
            "newest": heading_of(group.newest),
        }
        for group, run in zip(shown, await listed(services, tenant, [one.newest for one in shown]), strict=True)
    ]
    return {
        "failures": failures,
        "failed": sum(group.runs for group in groups),
        "failed_capped": is_capped,
        "stuck": await _stuck_runs(services, visibility, timestamp(-silent_seconds)),
        "incomplete": not is_complete,
    }


async def _stuck_runs(services: Services, visibility: Visibility, silent_since: str) -> list[StuckRun]:
    stalled, due = await stalled_runs(visibility, timestamp()), await runs_due_since(visibility, silent_since)
    events = await services.runs.first_and_last_events(visibility.tenant, [*stalled, *due])
    stuck: list[StuckRun] = []
    for runs, needs_code in ((stalled, True), (due, False)):
        for run in runs:
            _, last = events.get(run.key, ({}, {}))
            since = max(last.get("timestamp", ""), run.due_at or "")
            # An event that is too large for a list has no time here, so its run is not known to be silent.
            if needs_code or (last and since <= silent_since):
                stuck.append(
                    {
                        **heading_of(run),
                        "reason": "needs_code" if needs_code else "silent",
                        "needs": last.get("needs"),
                        "since": since,
                    }
                )
    return stuck
