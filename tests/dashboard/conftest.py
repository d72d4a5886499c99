import pytest

from tests.support.browser import running_browser, signed_in_tab
from tests.support.people import new_tenant


def pytest_itemcollected(item):
    """On a fresh machine, whichever test comes first also installs Chromium and builds the page."""
    item.add_marker(pytest.mark.timeout(900))


@pytest.fixture(scope="package")
async def browser():
    async with running_browser() as browser:
        yield browser


@pytest.fixture
async def tab(browser, api):
    """The dashboard, signed in as `ada`, the administrator of a new tenant."""
    async with signed_in_tab(browser, new_tenant(api).acting(user="ada")) as tab:
        yield tab
