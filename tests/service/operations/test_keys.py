"""Processes that share a database agree on their keys, or do not start."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from sealflow import Sealflow, load_flow
from sealflow.flows.errors import SealflowError
from sealflow.service.runs.runtime import Runtime
from sealflow.settings.config import Config
from tests.support.flows import chain, node
from tests.support.processes import SETTINGS
from tests.support.runs import sealed_run
from tests.support.settings import variables_of

OLD, NEW = "the-old-one-" * 3, "the-new-one-" * 3
KINDS = [("SIGNING_SECRET", "PREVIOUS_SIGNING_SECRET"), ("SEALFLOW_ENCRYPTION_KEY", "SEALFLOW_OLD_ENCRYPTION_KEYS")]


@pytest.mark.parametrize(("setting", "spare"), KINDS)
async def test_another_key_is_refused_and_two_rounds_of_restarts_rotate_it(tmp_path, database, setting, spare):
    shared = SETTINGS | database()

    def process(**keys):
        return Sealflow(tmp_path, resume_all=True, settings=shared | keys)

    async with AsyncExitStack() as stack:
        async with process(**{setting: OLD}) as first:
            for keys in ({setting: NEW}, {setting: NEW, spare: OLD}):
                with pytest.raises(SealflowError, match=f"same {setting}"):
                    await process(**keys).__aenter__()
            waiting = await first.run(load_flow(chain(node("gate", "human_approval", message="Go on?"))))
            await stack.enter_async_context(process(**{setting: OLD, spare: NEW}))
        rotated = await stack.enter_async_context(process(**{setting: NEW, spare: OLD}))
        await rotated.approve(waiting.id)
        assert (await sealed_run(rotated, waiting.id)).status == "completed"


@pytest.mark.slow
async def test_of_two_processes_that_start_together_with_different_keys_one_is_refused(tmp_path, database):
    configs = [Config.load(tmp_path, SETTINGS | database() | {"SEALFLOW_ENCRYPTION_KEY": OLD})]
    configs.append(Config.load(tmp_path, {**variables_of(configs[0]), "SEALFLOW_ENCRYPTION_KEY": NEW}))
    async with Runtime(configs[0]) as one, Runtime(configs[1]) as other:
        started = await asyncio.gather(one.worker(), other.worker(), return_exceptions=True)
    assert ["same SEALFLOW_ENCRYPTION_KEY" in str(result) for result in started].count(True) == 1


async def test_keys_generated_in_two_folders_are_refused_even_while_nothing_runs(tmp_path, postgres):
    shared = {"SEALFLOW_DATABASE_URL": postgres.new_database().url}
    async with Runtime(Config.load(tmp_path / "first", shared)) as first:
        await first.services.database.write(first.services.vault.put("default", "secret/bank", "a value"))
        lost = first.services.key_rings.encryption.uses

    async def start_second(**settings):
        async with Runtime(Config.load(tmp_path / "second", shared | settings)) as second:
            return second.services.keys.public

    with pytest.raises(SealflowError, match=f"1 stored secret.*SEALFLOW_LOST_ENCRYPTION_KEYS={lost}"):
        await start_second()
    with pytest.raises(SealflowError, match="same SIGNING_SECRET"):
        await start_second(SEALFLOW_LOST_ENCRYPTION_KEYS=lost)
    signing, encryption = ((tmp_path / "first" / name).read_text() for name in ("signing-secret", "encryption-key"))
    assert await start_second(SIGNING_SECRET=signing, SEALFLOW_ENCRYPTION_KEY=encryption) == first.services.keys.public
