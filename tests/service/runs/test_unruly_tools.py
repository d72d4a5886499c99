"""A real server, and tools that would end it."""

from collections import Counter

from tests.support.flows import call, chain, node
from tests.support.processes import Server, is_running
from tests.support.runs import events_in, eventually
from tests.support.stand_ins.models import calls, model_server
from tests.support.stress import unruly_app
from tests.support.stress.unruly_app import note, noted


async def start(api, *nodes):
    return await api.start(await api.save(chain(*nodes), f"flow {id(nodes)}"))


async def test_a_tool_that_kills_the_server_is_convicted_and_the_others_finish(tmp_path):
    log = str(tmp_path / "log")
    async with Server(tmp_path / "data", unruly_app.__file__) as server:
        api, other = server.api, server.api.acting(tenant="other")
        bystanders = [await start(other, call("it", "unruly_bystander", {"log": log, "name": name})) for name in "abc"]
        exiting = await api.finished(await start(api, call("it", "unruly_subtask", {})))
        assert "SystemExit: 3" in exiting["error"]
        hanging = call("it", "unruly_isolated", {"log": f"{log}.pids", "does": "hang"}, atMostOnce=True)
        await start(api, hanging)
        await eventually(lambda: len(noted(log)) == 3 and len(noted(f"{log}.pids")) == 2)
        poison = node("first", "wait", duration=0.3), call("it", "unruly_poison", {"log": log})
        poisoned = await start(api, *poison)
        await eventually(lambda: server.process.poll() is not None)
        await eventually(lambda: not any(is_running(int(pid)) for pid in noted(f"{log}.pids")))

        await server.start()
        assert "killed the process that it ran in (signal 11" in (await api.finished(poisoned))["error"]
        # The tool is known now, so a new run of it takes nothing down either.
        assert (await api.finished(await start(api, *poison)))["status"] == "failed"
        note(log, "go")
        assert [(await other.finished(run))["status"] for run in bystanders] == ["completed"] * 3
        assert Counter(noted(log)) == {"a": 2, "b": 2, "c": 2, "poison": 3, "go": 1}
        assert (await api.ok("GET", "/health/ready"))["stuck_threads"] == 0
        assert f"Segmentation fault), in node 'it' of run {poisoned} (tenant '" in server.log.read_text()


async def test_after_sigterm_an_agent_begins_no_further_call_and_goes_on_elsewhere(tmp_path):
    log = str(tmp_path / "log")
    turns = [calls(unruly_bystander={"log": log, "name": name}) for name in "ab"]
    async with (
        model_server(*turns, "Done") as model,
        Server(tmp_path / "data", unruly_app.__file__, **model.settings) as server,
    ):
        run = await start(server.api, node("agent", "agent_single", task="Work", tools=["unruly_bystander"]))
        await eventually(lambda: noted(log))
        server.process.terminate()
        await eventually(lambda: "sealflow is stopping" in server.log.read_text())
        note(log, "go")
        await eventually(lambda: server.process.poll() is not None)
        assert (noted(log), len(model.requests)) == (["a", "go"], 1)
        await server.start()
        assert (await server.api.finished(run))["status"] == "completed"
        assert noted(log) == ["a", "go", "b"]
        assert "node_retry" not in [event["type"] for event in events_in(await server.api.trace(run))]
