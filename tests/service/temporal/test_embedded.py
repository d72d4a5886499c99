import sqlite3
from contextlib import closing

from sealflow.service.temporal.embedded import EmbeddedTemporal
from sealflow.settings.config import Config


async def test_the_file_is_kept_until_the_servers_version_changes(tmp_path):
    async def version_after_a_start():
        server = EmbeddedTemporal(Config.load(tmp_path))
        try:
            await server.start()
        finally:
            await server.stop()
        with closing(sqlite3.connect(tmp_path / "temporal" / "temporal.db")) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            database.execute("PRAGMA user_version = 7")
        return version

    assert [await version_after_a_start(), await version_after_a_start()] == [0, 7]
    (tmp_path / "temporal" / "created").write_text("1.29")
    assert await version_after_a_start() == 0
