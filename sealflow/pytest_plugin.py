"""The fixture `sealflow_app`. pytest loads this file in every project, so the engine is imported only on use."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from sealflow.testing import InMemorySealflow


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "sealflow(**options): the options of the fixture sealflow_app")


@pytest.fixture
def sealflow_app(request: pytest.FixtureRequest) -> Iterator["InMemorySealflow"]:
    """A sealflow in memory, with a store and a clock of its own. `@pytest.mark.sealflow(...)` gives it options."""
    from sealflow.testing import InMemorySealflow

    nearest_last = reversed(list(request.node.iter_markers("sealflow")))
    with InMemorySealflow(**{name: value for mark in nearest_last for name, value in mark.kwargs.items()}) as app:
        yield app
