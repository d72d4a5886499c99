import json

import yaml

from tests.support.processes import Server, sealflow
from tests.support.triggers import says


async def test_a_folder_and_a_server_stay_in_step_and_neither_overwrites_the_others_change(tmp_path):
    folder, other = tmp_path / "flows", tmp_path / "other"
    folder.mkdir()
    file = folder / "Greeter.json"
    file.write_text(json.dumps({"author": "not a field of ours", "tags": ["hi"], "definition": says("one")}))
    async with Server(tmp_path / "data") as server:

        async def flows(*arguments, status=0):
            done = await sealflow(server.data_dir, "flows", *arguments)
            assert done.returncode == status, done.stderr
            return (done.stdout + done.stderr).decode()

        assert "pushed greeter as version 1" in await flows("push", folder)
        assert "0 pushed, 1 unchanged" in await flows("push", folder)
        await server.api.ok("PUT", "/api/workflows/greeter", {"definition": says("two")})
        assert "has not seen" in await flows("push", folder, status=2)
        await flows("pull", folder)
        assert json.loads(file.read_text())["definition"] == says("two")

        file.write_text(json.dumps(says("mine")))
        await server.api.ok("PUT", "/api/workflows/greeter", {"definition": says("theirs")})
        assert "both changed" in await flows("pull", folder, status=2)
        assert "as version 4" in await flows("push", file, "--force", "-m", "mine wins")
        await flows("pull", other)
        assert json.loads((other / "greeter.json").read_text())["definition"] == says("mine")

        file.write_text(json.dumps(says("good")))
        (folder / "wrong.yaml").write_text("nodes: []")
        assert "wrong.yaml" in await flows("push", folder, status=2)
        assert (await flows("list")).splitlines()[1].split()[:3] == ["greeter", "active", "4"]


async def test_running_a_saved_flow_by_its_name_says_how_to_start_it(tmp_path):
    async with Server(tmp_path / "data") as server:
        await server.api.ok("POST", "/api/workflows", {"name": "Greeter", "slug": "hello", "definition": says("one")})
        for name in ("Greeter", "hello"):
            ran = await sealflow(server.data_dir, "run", name)
            assert ran.returncode == 2
            assert b"POST /api/workflows/hello/execute" in ran.stderr
            assert b"--app" not in ran.stderr
        assert b"--app" in (await sealflow(server.data_dir, "run", "absent")).stderr


async def test_a_pull_keeps_a_yaml_files_comments_and_an_unfinished_draft_holds_up_no_push(tmp_path):
    folder = tmp_path / "flows"
    folder.mkdir()
    written = f"# Finance owns this.\n{yaml.safe_dump(says('one'))}"
    (folder / "greeter.yaml").write_text(written)
    async with Server(tmp_path / "data") as server:
        assert (await sealflow(server.data_dir, "flows", "push", folder)).returncode == 0
        await server.api.ok("PUT", "/api/workflows/greeter", {"definition": {"nodes": []}, "draft": True})
        assert (await sealflow(server.data_dir, "flows", "pull", folder)).returncode == 0
        assert (folder / "greeter.yaml.orig").read_text() == written
        (folder / "other.json").write_text(json.dumps(says("two")))
        assert b"1 pushed, 1 unchanged" in (await sealflow(server.data_dir, "flows", "push", folder)).stderr
