import pytest

from sealflow.activities.errors import NodeError
from sealflow.activities.models.local import embed_locally
from sealflow.settings.model import DEFAULT_EMBEDDER
from tests.support.stand_ins.knowledge import embedding_server


@pytest.fixture
async def embedder(settings):
    """A stand-in provider is the default embedding model."""
    async with embedding_server() as server:
        await settings(**server.settings)
        yield server


@pytest.fixture(scope="session")
async def local_model(new_app):
    try:
        async with new_app() as app:
            await embed_locally(app.runtime.services.resources, DEFAULT_EMBEDDER, ["ready?"], is_query=True)
    except NodeError as error:
        pytest.skip(str(error))
