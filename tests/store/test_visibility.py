import random
from functools import partial

import pytest

from sealflow.service.operations.copies import opened
from sealflow.settings.config import Config
from sealflow.store.access.visibility import Visibility, hold_flows
from sealflow.store.runs.records import RunRecord, Runs, insert_run
from sealflow.store.saved_flows.versions import Heading, SavedFlows, Snapshot

FLOWS = {"open": {}, "ours": {"group_id": "g"}, "theirs": {"group_id": "h"}, "private": {"visibility": "private"}}


@pytest.mark.parametrize("own_only", [False, True])
async def test_any_mix_of_filters_pages_through_exactly_the_visible_runs(tmp_path, database, own_only):
    chance = random.Random(5)
    choices = {"workflow_id": (*FLOWS, None), "started_by": ("me", "you", None), "status": ("completed", "failed")}
    async with opened(Config.load(tmp_path, database()).database_url, tmp_path) as store:
        for name, details in FLOWS.items():
            heading = Heading(name, name, details, is_active=True, beside=())
            await SavedFlows(store).create("default", name, heading, Snapshot({}, None, "you"), None, None)
        seen = []
        for number in range(120):
            flow_id, user, status = map(chance.choice, choices.values())
            at, held = f"20{10 + number // 12}", chance.sample(list(FLOWS), chance.choice((0, 0, 1)))
            run = RunRecord(0, "default", str(number), "f", "d", flow_id, None, "api", user, at, "q", status)
            await store.write(partial(insert_run, run=run))
            await store.write(partial(hold_flows, "default", run.id, held))
            if user == "me" or (not own_only and {"theirs", "private"}.isdisjoint([flow_id, *held])):
                seen.insert(0, run)
        runs = Runs(store, Visibility(store, "default", "me", ["g"], own_only=own_only))
        assert [*filter(None, [await runs.find("default", str(number)) for number in range(120)])] == seen[::-1]
        for _ in range(40):
            equal = {name: chance.choice(values) for name, values in choices.items() if chance.random() < 0.4}
            wanted = equal | {"since": chance.choice((None, "2013"))}
            expected = [
                run
                for run in seen
                if all(value in (None, getattr(run, name)) for name, value in equal.items())
                and run.started_at >= (wanted["since"] or "")
            ]
            assert await runs.page("default", limit=5, offset=3, **wanted) == (expected[3:8], len(expected))
            found = []
            while page := (await runs.page("default", limit=9, **wanted))[0]:
                found += page
                wanted["cursor"] = page[-1].key
            assert found == expected
