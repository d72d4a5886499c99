"""Listing runs."""

import pytest

from tests.support.flows import chain
from tests.support.people import new_tenant


@pytest.mark.parametrize("period", [{}, {"since": "2001-01-01"}, {"until": "2999-01-01"}])
async def test_a_cursor_walks_every_run_once_newest_first(api, period):
    tenant, seen, cursor = new_tenant(api), [], {}
    flow_id = await tenant.save(chain())
    started = [await tenant.start(flow_id) for _ in range(5)]
    while None not in cursor.values():
        page = await tenant.ok("GET", "/api/workflows/executions", params={"limit": 2, **period, **cursor})
        seen += [run["id"] for run in page["executions"]]
        cursor = {"cursor": page["next_cursor"]}
    assert (seen, page["total"], page["total_capped"]) == (started[::-1], 5, False)
