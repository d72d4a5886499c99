"""The commits of a run, made directly on a database."""

import uuid
from functools import partial

from sealflow.flows.rules import Budget
from sealflow.store.audit.ledger import note_seal
from sealflow.store.journal.feed import Chunk
from sealflow.store.journal.log import Journal, StatusUpdate
from sealflow.store.models.budgets import Account, Amount, Reservation
from sealflow.store.models.usage import note_usage
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.lines import timestamp

TENANT = "acme"


def new_run(run_id=None):
    return RunRecord(0, TENANT, run_id or uuid.uuid4().hex, "f", "d", None, None, "manual", None, timestamp(), "queue")


async def accept(database, *writes, run=None):
    run = run or new_run()
    await Journal(database).begin(run, Chunk(0, 1, b"mac", b"start"), writes)
    return run


async def commit(database, run, *writes, update=None, seq=1):
    await Journal(database).append(run, Chunk(seq, seq + 1, b"mac", b"event"), update, writes)


async def seal(database, run, *writes):
    line = b'{"id":"%b","signedAt":"%b"}' % (run.id.encode(), timestamp().encode())
    update = StatusUpdate("completed", None, {"timestamp": timestamp()}, line)
    await commit(database, run, partial(note_seal, run, {"line": line}), *writes, update=update, seq=9)


def usage_of(run, tokens):
    counts = {"prompt_tokens": tokens, "completion_tokens": 0}
    event = {"usage": counts, "cost": 0, "nodeId": "ask", "provider": "p", "model": "m", "timestamp": timestamp()}
    return partial(note_usage, run, event)


def monthly(tokens):
    return Account("month", Budget.model_validate({"maxTokens": tokens}), TENANT, month=timestamp()[:7])


def reservation_of(run, tokens):
    return Reservation(uuid.uuid4().hex, TENANT, run.key, "worker", Amount(tokens, 0))


def reserve(database, reservation, limit, folder):
    return database.write(partial(reservation.make, [monthly(limit)], folder), locks=reservation.lock)


def release(database, reservation):
    return database.write(reservation.release, locks=reservation.lock)
