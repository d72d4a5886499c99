"""What an auditor needs besides traces: public keys, and the ledger."""

from datetime import date, datetime, timedelta

from pydantic import Field
from starlette.responses import Response, StreamingResponse

from sealflow.flows.errors import Conflict, Invalid, NotFound, Problem
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.audit.ledger import checkpoint_of, export, proof_of
from sealflow.service.audit.stamping import stamp_ledger
from sealflow.service.replies.audit import ConsistencyProof, InclusionProof, KeyList, PublishedKey
from sealflow.service.replies.ledger import LedgerStamp
from sealflow.store.audit.ledger import Ledger
from sealflow.store.keys.signing_keys import published_keys
from sealflow.tracing.checkpoint import Checkpoint
from sealflow.tracing.key_files import as_pem
from sealflow.tracing.ledger.export_file import FIRST_DAY, LAST_DAY
from sealflow.tracing.ledger.timestamps import instant
from sealflow.tracing.merkle import consistency_spans, inclusion_spans


class Size(Model):
    size: int = Field(ge=0, description="The size of the checkpoint to prove against.")


class Growth(Size):
    old_size: int = Field(ge=0, alias="from", description="The size of an earlier checkpoint.")


class Period(Model):
    since: str = Field(FIRST_DAY, alias="from", description="A date in UTC, or a time with its offset.")
    until: str = Field(LAST_DAY, alias="to", description="The same. A date includes all of that day.")

    def bounds(self) -> tuple[str, str]:
        since, before = _instant(self.since, "from", days_on=0), _instant(self.until, "to", days_on=1)
        if since >= before:
            raise Invalid(Problem("INVALID_PERIOD", "the period ends before it begins", "swap 'from' and 'to'"))
        return since, before


class ExportedPeriod(Period):
    kept: int | None = Field(None, ge=0, description="The size of a kept checkpoint, to reach back to it.")


@route("GET", "/.well-known/sealflow-keys.json", None)
async def keys(call: Call) -> Reply[KeyList]:
    """Every public key that has signed here, oldest first, with its dates."""
    listed: list[PublishedKey] = [
        {
            "keyId": key.public.key_id,
            "algorithm": key.public.algorithm,
            "publicKey": key.public.raw.hex(),
            "pem": as_pem(key.public),
            "createdAt": key.created_at,
            "retiredAt": key.retired_at,
        }
        for key in await published_keys(call.services.database)
    ]
    return Reply({"keys": listed})


@route("GET", "/api/ledger/checkpoint", "auditor")
async def checkpoint(call: Call) -> Reply[Checkpoint]:
    """A signed checkpoint of the tenant's ledger as it is now."""
    return Reply(await checkpoint_of(call.services, call.tenant))


@route("POST", "/api/ledger/timestamps", "auditor")
async def stamp(call: Call) -> Reply[LedgerStamp]:
    """Have the time-stamping authority stamp the ledger now."""
    return Reply(await stamp_ledger(call.services, call.tenant))


async def _ledger_of_size(call: Call, size: int) -> Ledger:
    ledger = Ledger(call.services.database)
    if size > (current := await ledger.size(call.tenant)):
        raise Conflict(f"the ledger has {current} entries, not {size}")
    return ledger


@route("GET", "/api/ledger/inclusion/{executionId}", "auditor")
async def inclusion(call: Call[None, Size]) -> Reply[InclusionProof]:
    """The proof (RFC 9162) that a run's seal is in the ledger."""
    size, run_id = call.query().size, call.path("executionId")
    ledger = await _ledger_of_size(call, size)
    found = await ledger.find_seal(call.tenant, run_id, size)
    if found is None or not await call.visibility.sees_run(run_id):
        raise NotFound(f"the first {size} entries of the ledger have no seal of run '{run_id}'")
    index, entry = found
    proof = await proof_of(ledger, call.tenant, inclusion_spans(index, size))
    return Reply({"index": index, "size": size, "entry": entry.decode(), "proof": proof})


@route("GET", "/api/ledger/consistency", "auditor")
async def consistency(call: Call[None, Growth]) -> Reply[ConsistencyProof]:
    """The proof (RFC 9162) that the ledger has only grown between two sizes."""
    growth = call.query()
    if growth.old_size > growth.size:
        raise Invalid(Problem("INVALID_FROM", "'from' is larger than 'size'", "swap them"))
    ledger = await _ledger_of_size(call, growth.size)
    proof = await proof_of(ledger, call.tenant, consistency_spans(growth.old_size, growth.size))
    return Reply({"from": growth.old_size, "size": growth.size, "proof": proof})


@route("GET", "/api/ledger/export", "auditor", replies={200: "A ZIP file"}, media=["application/zip"])
async def export_period(call: Call[None, ExportedPeriod]) -> Response:
    """A period of the ledger with its traces, as one archive that verifies offline."""
    period = call.query()
    pieces = await export(call.services, call.tenant, *period.bounds(), period.kept, call.visibility)
    headers = {"Content-Disposition": 'attachment; filename="ledger.zip"'}
    return StreamingResponse(pieces, media_type="application/zip", headers=headers)


def _instant(text: str, name: str, days_on: int) -> str:
    try:
        moment = datetime.fromisoformat(text)
        if len(text) <= len(date.min.isoformat()):
            moment += timedelta(days=days_on)
        return instant(moment)
    except (ValueError, OverflowError):
        fix = "write it as 2027-01-31, or as 2027-01-31T09:00:00+01:00"
        raise Invalid(Problem("INVALID_PERIOD", f"'{name}' is not a date: {text[:40]!r}", fix)) from None
