"""Empty stores, copied from one that is migrated once: migrating takes longer than most tests do."""

import shutil
from contextlib import contextmanager

from sealflow.settings.kinds import Secret
from sealflow.store.db.opening import open_database


async def store_template(folder, postgres=None):
    """Gives `copy`. `with copy(data_dir) as settings` makes that folder and its database, and removes both after."""
    template = postgres and postgres.new_database()
    await open_database(template and Secret(template.url), folder).close()

    @contextmanager
    def copy(data_dir):
        shutil.copytree(folder, data_dir)
        database = postgres and postgres.new_database(template)
        yield {"SEALFLOW_DATABASE_URL": database.url} if database else {}
        shutil.rmtree(data_dir)
        if database:
            postgres.drop(database)

    return copy
