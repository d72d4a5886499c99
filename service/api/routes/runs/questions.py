"""Questions about what a period's runs did."""

from collections.abc import Iterator
from typing import BinaryIO, Literal

from pydantic import Field
from starlette.responses import Response, StreamingResponse

from sealflow.service.api.responses import Reply
from sealflow.service.api.routes.runs.ledger import Period
from sealflow.service.api.routing import Call, route
from sealflow.service.audit.questions import answer
from sealflow.tracing.ledger.answers import LedgerAnswer
from sealflow.tracing.ledger.query import Question

_MEDIA = {"csv": "text/csv", "html": "text/html"}
_PIECE_BYTES = 64 * 1024


class Asked(Period):
    tool: list[str] = Field([], description="Only effects of these tools. `*` matches anything.")
    host: list[str] = []
    model: list[str] = []
    node_type: list[str] = []
    where: str | None = Field(None, description="A condition in CEL, as in a policy's rule.")


class AskedForList(Asked):
    limit: int = Field(200, ge=0, le=1000, description="How many to list. All are counted.")


class AskedForFile(Asked):
    format: Literal["csv", "html"] = "html"


async def _answer(call: Call[None, AskedForList] | Call[None, AskedForFile], kind: str, most: int | None) -> BinaryIO:
    asked = call.query()
    question = Question(tuple(asked.tool), tuple(asked.host), tuple(asked.model), tuple(asked.node_type), asked.where)
    return await answer(call.services, call.visibility, asked.bounds(), question, kind, most)


@route("GET", "/api/ledger/effects", "auditor")
async def list_effects(call: Call[None, AskedForList]) -> Reply[LedgerAnswer]:
    """A period's effects, each once, with what could not be seen. The period is exported and verified first."""
    with await _answer(call, "json", call.query().limit) as file:
        return Reply.encoded(file.read())


@route("GET", "/api/ledger/report", "auditor", replies={200: "A file"}, media=list(_MEDIA.values()))
async def report_period(call: Call[None, AskedForFile]) -> Response:
    """All of those effects, as a spreadsheet or as a report on the period."""
    kind = call.query().format
    headers = {"Content-Disposition": f'attachment; filename="ledger.{kind}"'}
    return StreamingResponse(_pieces(await _answer(call, kind, None)), media_type=_MEDIA[kind], headers=headers)


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while piece := file.read(_PIECE_BYTES):
            yield piece
