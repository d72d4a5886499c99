"""Short ways to write a tenant's policy, and to set it."""

import json
from functools import partial

from sealflow.store.governance.policies import PolicyVersion, save_policy
from sealflow.tracing.lines import timestamp
from sealflow.tracing.policies.rules import read_policy


def rules(*others, **rule):
    return json.dumps({"rules": [*others, {"name": "rule"} | rule]})


LARGE_PAYMENTS = rules(tool="wire", when="arguments.amount > 10000", require={"approvers": ["fin"]})


async def set_policy(app, text, tenant="default"):
    """The test's sealflow is the only process, so this need not wait for others as the API does."""
    services = app.runtime.services
    version = (await services.policies.reload(tenant)).version + 1
    saved = PolicyVersion(version, text, read_policy(text).digest, None, timestamp())
    await services.database.write(partial(save_policy, tenant, saved))
    await services.policies.reload(tenant)
