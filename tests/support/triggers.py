"""Short ways to set triggers up, and to see what they started."""

import hashlib
import hmac

from sealflow.replay.replaying import replay
from sealflow.tracing import verify
from tests.support.flows import chain, node
from tests.support.runs import events_in, eventually


def says(text, **top):
    """A flow whose output is `{"reply": text}`, with the templates filled in."""
    return chain(node("end", "end", reply=text), **top)


def triggered(kind, definition=None, **config):
    definition = definition or chain()
    definition["nodes"][0]["data"] = {"triggerType": kind, "triggerConfig": config}
    return definition


async def add_webhook(api, flow_id, **settings):
    """The path that takes its deliveries."""
    settings = {"response_mode": "async", "rate_limit_per_minute": 100_000} | settings
    return "/api/v1/hooks/" + (await api.ok("POST", f"/api/workflows/{flow_id}/webhooks", settings))["webhook"]["key"]


def outsider(api):
    return api.acting(token=None, tenant=None, user=None)


def signature(secret, data):
    return hmac.new(secret.encode(), data, hashlib.sha256).hexdigest()


async def runs_of(api, flow_id):
    """Oldest first."""
    return (await api.ok("GET", f"/api/workflows/{flow_id}/executions?limit=1000"))["executions"][::-1]


async def ended_runs(api, flow_id, count, seconds=60):
    """The flow's runs in full, once at least `count` of them have ended."""

    async def ended():
        runs = [run for run in await runs_of(api, flow_id) if run["completed_at"]]
        return len(runs) >= count and runs

    return [await api.execution(run["id"]) for run in await eventually(ended, seconds)]


async def reaches(api, run_id, status):
    async def there():
        return (await api.execution(run_id))["status"] == status

    await eventually(there)


async def replayed(app, api, run_id):
    """The events of a run's trace, which is verified and replayed first."""
    trace, services = await api.trace(run_id), app.runtime.services
    await replay(trace, verify(trace, services.keys), services.resources, services.limits)
    return events_in(trace)
