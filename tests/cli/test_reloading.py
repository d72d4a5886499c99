"""`sealflow serve --reload`."""

from tests.support.flows import chain, node
from tests.support.processes import Server, sealflow
from tests.support.runs import eventually

APP = """
from wording import WORD

from sealflow import tool

@tool
def greet() -> str:
    return WORD
"""


async def test_an_edit_reaches_open_runs_and_a_broken_one_leaves_the_server_up(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "app.py").write_text(APP)
    (wording := project / "wording.py").write_text("WORD = 'old'")
    async with Server(tmp_path / "data", project / "app.py", options=["--reload"]) as server:

        async def logged(text):
            await eventually(lambda: text in server.log.read_text(), 200)

        api, greet = server.api, node("greet", "tool", tool="greet")
        await logged("sealflow reloads when")
        waiting = await api.start(await api.save(chain(node("ask", "human_approval"), greet), "asks"))

        wording.write_text("WORD = ")
        await logged("the old code goes on serving")
        assert "SyntaxError" in server.log.read_text()
        assert (await api.finished(await api.start(await api.save(chain(greet), "greets"))))["output"] == "old"

        wording.write_text("WORD = 'new'")
        await logged("sealflow has reloaded")
        assert (await sealflow(server.data_dir, "runs", "approve", waiting)).returncode == 0
        assert (await api.finished(waiting))["output"] == "new"

        server.process.terminate()
        await eventually(lambda: server.process.poll() is not None)
        assert server.process.returncode == 0


async def test_there_must_be_code_to_follow(tmp_path):
    done = await sealflow(tmp_path / "data", "serve", "--reload")
    assert done.returncode == 2 and b"--reload follows the code of --app" in done.stderr
