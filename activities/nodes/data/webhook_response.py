import mimetypes
from typing import Any

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.files import plain_type, store_file, tags_of
from sealflow.activities.node_api.registry import node
from sealflow.activities.nodes.data.operands import kind_of, operand
from sealflow.flows.catalog import Settings
from sealflow.flows.templates.json_text import render_json
from sealflow.flows.values import as_text


class WebhookResponse(Settings):
    """Shapes the reply to a webhook: its status, headers and body."""

    status_code: int = Field(200, ge=100, le=599)
    body_template: str | dict[str, Any] | list[Any] | None = Field(None, description="By default the node's input.")
    headers: dict[str, Any] | str = Field({}, description="An object, or one as JSON text. Values may hold templates.")
    content_type: str | None = Field(None, description="The `Content-Type`, unless `headers` has one.")
    persist_as_artifact: bool = Field(
        False, description="Also save the body as a file, which makes the node an effect."
    )
    artifact_title: str = ""
    artifact_description: str = ""
    artifact_tags: list[str] | str = []
    artifact_kind: str = ""
    artifact_mime_type: str = Field("", description="By default the reply's `Content-Type`.")


@node(
    "webhook_response",
    kind="pure",
    effect_if=lambda settings: bool(settings.get("persistAsArtifact")),
    group="Data",
    primary="body",
)
async def webhook_response(settings: WebhookResponse, context: NodeContext) -> dict[str, Any]:
    template = settings.body_template
    if not template:
        body = context.input
    else:
        body = (
            render_json(context.templates, template, prose=True)
            if isinstance(template, str)
            else context.templates.fill(template)
        )
    headers = _headers(settings, context)
    output = {"statusCode": settings.status_code, "body": body, "delivered": True, "resolvedHeaders": headers}
    return output | await _persist(settings, context, body, headers) if settings.persist_as_artifact else output


async def _persist(
    settings: WebhookResponse, context: NodeContext, body: Any, headers: dict[str, str]
) -> dict[str, Any]:
    declared = [
        settings.artifact_mime_type,
        *(value for name, value in headers.items() if name.lower() == "content-type"),
    ]
    kind = next(filter(None, map(plain_type, declared)), "text/plain" if isinstance(body, str) else "application/json")
    about = {
        "title": context.render(settings.artifact_title),
        "description": context.render(settings.artifact_description),
        "tags": tags_of(context, settings.artifact_tags),
        "kind": settings.artifact_kind,
    }
    name = context.node_id + (mimetypes.guess_extension(kind) or "")
    file = await store_file(context, body, name, kind, about)
    return {"artifactId": file.file_id, "artifact": file.reference}


def _headers(settings: WebhookResponse, context: NodeContext) -> dict[str, str]:
    written = settings.headers or {}
    filled = operand(context, written) if isinstance(written, str) else context.templates.fill(written)
    if not isinstance(filled, dict):
        raise NodeError(f"its headers are {kind_of(filled)}, not a JSON object", permanent=True)
    headers = {name: as_text(value) for name, value in filled.items()}
    if settings.content_type and "content-type" not in map(str.lower, headers):
        headers["Content-Type"] = context.render(settings.content_type)
    for name, value in headers.items():
        if {"\r", "\n", "\0"}.intersection(name + value):
            raise NodeError(f"the header {name!r} holds a line break or a null character", permanent=True)
    return headers
