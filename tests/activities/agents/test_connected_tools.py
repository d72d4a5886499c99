"""An agent with a tool from each source that needs a connection."""

import json

from tests.support.stand_ins.mcp_server import new_server, served
from tests.support.stand_ins.models import calls, model_server

ORDER = {
    "name": "order",
    "inputSchema": {
        "type": "object",
        "properties": {"sku": {"type": "string"}, "idempotencyKey": {"type": "string", "minLength": 8}},
        "required": ["sku", "idempotencyKey"],
    },
    "request": {"method": "POST", "path": "/orders"},
    "confirm": "agents",
}
PAGE = (200, "<p>Open</p>", {"Content-Type": "text/html"})
PRICE = "CREATE PROCEDURE public.price(sku text, OUT euros numeric) LANGUAGE sql AS $$ SELECT 9.5 $$"


async def test_each_result_stays_structured_and_the_write_waits_for_sign_off(tenant, service, postgres, settings):
    shop = postgres.new_database()
    shop.sql(PRICE)
    service.answer = lambda received: {"ordered": True} if received.method == "POST" else PAGE
    await tenant.connect("db", **shop.connection, procedures=["public.price"])
    await tenant.connect("shop", kind="http", baseUrl=service.url)
    await tenant.api.ok("PUT", "/api/operators/shop", {"connection": "shop", "pluginId": "card", "methods": [ORDER]})
    looks = calls(stock={"sku": "a"}, public_price={"sku": "a"}, read_web_page={"url": service.url})
    tools = ["mcp:inventory.stock", "procedure:public.price", "builtin:read_web_page", "operator:shop"]
    async with served(new_server()) as url, model_server(looks, calls(order={"sku": "a"}), "It is ordered.") as model:
        await settings(**model.settings)
        await tenant.connect("inventory", kind="mcp", url=url, trustAnnotations=True)
        waiting = await tenant.run_node("agent_single", task="Order one", tools=tools)
        assert [request.method for request in service.requests] == ["GET"]
        run = await tenant.decide(waiting)
    assert run.status == "completed", run.error
    results = {event["metadata"]["pluginId"]: event["metadata"]["result"] for event in run.of("tool.execution")}
    assert results.pop("read_web_page")["content"] == "Open"
    assert results == {"inventory": {"sku": "a", "count": 7}, "public.price": {"euros": 9.5}, "card": {"ordered": True}}
    offered = {tool["function"]["name"]: tool["function"]["parameters"] for tool in model.requests[0].body["tools"]}
    assert offered["public_price"]["required"] == ["sku"]
    assert "idempotencyKey" not in json.dumps(offered["order"])
    assert (service.requests[1].json, len(service.requests[1].headers["Idempotency-Key"])) == ({"sku": "a"}, 32)
    assert await tenant.output_of("operator", {"sku": "b"}, operator="shop", method="order") == {"ordered": True}
