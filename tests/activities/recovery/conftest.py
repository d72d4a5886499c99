import pytest

from tests.support import ledgers


@pytest.fixture
def books():
    ledgers.BOOKS[0] = ledgers.Books()
    return ledgers.BOOKS[0]
