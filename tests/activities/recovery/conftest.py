import pytest

from tests.support import bookkeeping


@pytest.fixture
def books():
    bookkeeping.BOOKS[0] = bookkeeping.Books()
    return bookkeeping.BOOKS[0]
