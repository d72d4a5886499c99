"""What the audit log says of saved flows, connections and models."""

import json

from tests.support.flows import chain, node
from tests.support.people import signed_in

SECRET = "a-credential-that-no-entry-holds"


def flow(text):
    return chain(node("say", "text", text=text))


async def entries_of(api, subject):
    entries = (await api.ok("GET", "/api/admin/audit-log?limit=100"))["entries"]
    assert SECRET not in json.dumps(entries)
    return [entry for entry in reversed(entries) if entry["action"].startswith(f"{subject}.")]


async def test_the_life_of_a_flow_is_on_record_with_who_did_each_step(api):
    ada = await signed_in(api, "ada", "editor")
    flow_id = await ada.save(flow(SECRET), "claims")
    path = f"/api/workflows/{flow_id}"
    await ada.ok("PUT", path, {"definition": flow("two"), "changelog": SECRET})
    await ada.ok("POST", f"{path}/versions", {"definition": flow("a draft")})
    await ada.ok("PUT", f"{path}/versions/3/activate")
    await ada.ok("PUT", f"{path}/versions/2/activate")
    await ada.ok("POST", f"{path}/versions/1/restore")
    for is_active in (False, False, True):
        await ada.ok("PUT", path, {"is_active": is_active})
    await ada.ok("PUT", path, {"draft": True, "visibility": "private", "slug": "mine"})
    await ada.ok("DELETE", path)

    entries = await entries_of(api, "flow")
    assert {
        (entry["by"]["userId"], entry["details"].pop("workflow_id"), entry["details"].pop("name")) for entry in entries
    } == {("ada", flow_id, "claims")}
    assert [(entry["action"], entry["details"]) for entry in entries] == [
        ("flow.published", {"version": 1, "previousVersion": None}),
        ("flow.published", {"version": 2, "previousVersion": 1}),
        ("flow.published", {"version": 3, "previousVersion": 2}),
        ("flow.rolled_back", {"version": 2, "previousVersion": 3}),
        ("flow.rolled_back", {"version": 4, "previousVersion": 2, "restoredVersion": 1}),
        ("flow.disabled", {}),
        ("flow.enabled", {}),
        ("flow.slug_changed", {"slug": "mine", "previousSlug": "claims"}),
        ("flow.visibility_changed", {"visibility": "private", "group_id": None}),
        ("flow.deleted", {}),
    ]
    assert not await entries_of(api.acting(tenant="other"), "flow")


async def test_publishing_names_the_triggers_that_it_sets_up(api):
    document = flow("yearly")
    document["nodes"][0]["data"] = {"triggerType": "schedule", "triggerConfig": {"cron": "0 0 29 2 *"}}
    await api.save(document)
    (entry,) = await entries_of(api, "flow")
    assert "0 0 29 2 *" in json.dumps(entry["details"]["triggers"]["start"])


async def test_a_change_that_is_refused_leaves_no_entry(api):
    await api.save(flow("one"), "taken")
    path = f"/api/workflows/{await api.save(flow('one'))}"
    for refused in ({"slug": "taken"}, {"base_version": 7}):
        assert (await api.send("PUT", path, refused)).status == 409
    assert len(await entries_of(api, "flow")) == 2


async def test_connections_and_models_are_on_record_without_their_credentials(api):
    model = {"model": "m", "url": f"https://models.example/{SECRET}/v1", "apiKey": SECRET, "parameters": {"k": SECRET}}
    await api.ok("PUT", "/api/admin/models/main", model)
    await api.ok("DELETE", "/api/admin/models/main")
    await api.ok(
        "PUT",
        "/api/connections/books",
        {"kind": "postgresql", "host": "db.example", "database": "b", "user": "u", "password": SECRET},
    )
    await api.ok("DELETE", "/api/connections/books")

    saved, deleted = await entries_of(api, "model")
    assert (saved["details"]["host"], saved["details"]["hasKey"], deleted["action"]) == (
        "models.example",
        True,
        "model.deleted",
    )
    assert [entry["action"] for entry in await entries_of(api, "connection")] == [
        "connection.saved",
        "connection.deleted",
    ]
