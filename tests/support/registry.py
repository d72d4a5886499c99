"""The default registry is shared by all the tests of a process."""

from contextlib import contextmanager

from sealflow.activities.registry import DEFAULT


@contextmanager
def borrowed_names():
    """Inside it, a decorator may take a name that another test has. Afterwards all is as it was."""
    before = [(table, table.own, dict(table.values())) for table in DEFAULT.tables.values()]
    for table, _, _ in before:
        table.own = {}
    try:
        yield
    finally:
        for table, own, values in before:
            table.own = own
            table.values().clear()
            table.values().update(values)
