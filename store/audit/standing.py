"""Writes and finds `standing` entries, which list what is in force so that an export need not begin at the start."""

from sealflow.store.audit.ledger import Ledger
from sealflow.tracing.ledger.entries import STANDING, TIMESTAMP, Entry, InForce
from sealflow.tracing.lines import timestamp

_MIN_SPACING = 1000


def _listed_in(standing: Entry | None) -> tuple[int, list[int]]:
    return (standing.field("size", int), standing.field("indexes", list[int])) if standing else (0, [])


async def note_standing(ledger: Ledger, tenant: str) -> None:
    """Add every committed entry to the tree, and a `standing` entry if one is due."""
    size, previous = await ledger.size(tenant), await ledger.latest(tenant, STANDING)
    index, carried = _listed_in(Entry.parse(size, previous) if previous else None)
    # A long list is written less often, so that lists cost the ledger at most one number for each entry.
    if size - index < max(_MIN_SPACING, len(carried)):
        return
    in_force = InForce()
    async for page in ledger.entries_at(tenant, carried):
        for one in page:
            in_force.add(Entry.parse(*one))
    async for entry in ledger.entries(tenant, index, size):
        in_force.add(Entry.parse(index, entry))
        index += 1
    at = timestamp()
    await ledger.append_after(tenant, previous, STANDING, {"at": at, "size": size, "indexes": in_force.indexes(at)})


async def opening_of(ledger: Ledger, tenant: str, since: str, size: int) -> tuple[int, list[int]]:
    """Return the index at which an export begins, and the indexes of the entries in force there.

    Its `standing` entry is among the first `size` and from before `since`. Where it can be, it is also stamped by then.
    """
    limit = await ledger.first_since(tenant, since, size)
    if stamp := await ledger.last_before(tenant, TIMESTAMP, limit):
        limit = stamp.field("size", int)
    return _listed_in(await ledger.last_before(tenant, STANDING, limit))
