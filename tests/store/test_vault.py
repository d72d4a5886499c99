from functools import partial

import pytest

from sealflow.store.db.sqlite import Sqlite
from sealflow.store.keys.vault import Undecryptable, Vault


@pytest.fixture
async def database(tmp_path):
    database = Sqlite(tmp_path / "vault.db")
    database.migrate()
    yield database
    await database.close()


@pytest.mark.parametrize(("tenant", "name"), [("other", "key"), ("acme", "other")])
async def test_a_value_opens_only_under_its_own_tenant_and_name(database, tenant, name):
    vault = Vault(database, lambda: ["first"])
    await database.write(vault.put("acme", "key", "pässword"))
    assert await vault.get("acme", "key") == "pässword"
    await database.execute("UPDATE vault SET tenant = ?, name = ?", (tenant, name))
    with pytest.raises(Undecryptable, match="altered"):
        await vault.get(tenant, name)


async def test_after_rotation_the_old_key_is_not_needed(database):
    await database.write(Vault(database, lambda: ["first"]).put("acme", "key", "value"))
    both, second = Vault(database, lambda: ["second", "first"]), Vault(database, lambda: ["second"])
    with pytest.raises(Undecryptable, match="SEALFLOW_OLD_ENCRYPTION_KEYS"):
        await second.get("acme", "key")
    assert await both.tenants_to_rotate() == ["acme"]
    assert await database.write(partial(both.rotate, "acme")) == 1
    assert await second.get("acme", "key") == "value"
