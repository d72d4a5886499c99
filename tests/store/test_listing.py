import random

from sealflow.service.operations.copies import opened
from sealflow.settings.config import Config
from sealflow.store.runs.records import RunRecord, Runs, insert_run


async def test_any_mix_of_filters_pages_through_exactly_its_runs(tmp_path, database):
    chance, choices = random.Random(3), {"workflow_id": "aab", "started_by": "xxy", "status": ("completed", "failed")}
    runs = []
    for number in range(120):
        flow_id, user, status = map(chance.choice, choices.values())
        at = f"20{10 + number // 12}"
        runs.append(RunRecord(0, "default", str(number), "f", "d", flow_id, None, "api", user, at, "q", status))
    async with opened(Config.load(tmp_path, database()).database_url, tmp_path) as store:
        await store.write(lambda transaction: [insert_run(transaction, run) for run in runs])
        for _ in range(40):
            equal = {name: chance.choice(values) for name, values in choices.items() if chance.random() < 0.6}
            since, until = chance.choice((None, "2012", "2018")), chance.choice((None, "2019"))
            expected = [
                run.id
                for run in reversed(runs)
                if all(getattr(run, name) == value for name, value in equal.items())
                and (since or "") <= run.started_at < (until or "9")
            ]
            found, wanted = [], equal | {"since": since, "until": until}
            while (page := await Runs(store).page("default", limit=7, **wanted))[0]:
                found += [run.id for run in page[0]]
                wanted["cursor"] = page[0][-1].key
            assert (found, page[1]) == (expected, len(expected))
