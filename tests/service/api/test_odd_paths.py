"""What a fuzzer seldom reaches: a real flow, and a path's later parts that no database column can hold."""

import re

import pytest
from yarl import URL

from sealflow.service.api.routing import ROUTES
from tests.support.flows import chain
from tests.support.people import new_tenant


@pytest.mark.parametrize("odd", ["9" * 30, "9" * 5000, "4294967296", "-1", "%00", "%ED%A0%80", "%C2%B2"], ids=len)
async def test_an_odd_id_under_a_real_flow_gets_no_server_error(api, odd):
    tenant = new_tenant(api)
    flow_id = await tenant.save(chain())
    real = f"/api/workflows/{flow_id}/"
    nested = [route for route in ROUTES if re.match(r"/api/workflows/{id}/.*{", route.path)]
    assert len(nested) > 10
    headers = {"Authorization": f"Bearer {tenant.token}", "X-Tenant-Id": tenant.tenant}
    for route in nested:
        path = re.sub(r"{.*?}", odd, route.path.replace("/api/workflows/{id}/", real))
        async with api.session.request(route.method, URL(api.url + path, encoded=True), headers=headers) as reply:
            assert reply.status < 500, (route.method, route.path)
