"""Slack, Teams and Discord. None can tell a repeated message from a new one, so each is sent at most once."""

import re
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.net.message_text import as_slack_text, without_broadcasts
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.required_values import render_required
from sealflow.activities.nodes.integrations.common import (
    asserting,
    fill_text,
    integration_node,
    setting_or_server_side,
    status_in,
)
from sealflow.activities.tools.operators.calling import Service, call_method, fill_address
from sealflow.activities.tools.operators.model import Method, Request
from sealflow.flows.catalog import Settings
from sealflow.flows.values import encode

if TYPE_CHECKING:
    from sealflow.activities.net.http import Reply

_TEAMS_BYTES = 28 * 1024
_TEAMS_WORKFLOW = "/paths/invoke"
_MARKDOWN = re.compile(
    r"""(?P<link>https?://[^\s<>\[\]*`|\\]+)
    | [\\*`~|\[\]] | (?<![^\W_])_ | _(?![^\W_])
    | (?:^|(?<=^-)|(?<=^\ ))[\#>]""",
    re.MULTILINE | re.VERBOSE,
)


def _as_markdown_text(text: str) -> str:
    """Escape text for Markdown. URLs and underscores within a word are left as they are."""
    return _MARKDOWN.sub(lambda found: found["link"] or "\\" + found[0], text)


def _is_address(member: str) -> bool:
    return member.endswith("url")


@cache
def _webhook(service: str) -> Method:
    limits = {
        "Slack": {"text": {"minLength": 1, "maxLength": 40_000}, "blocks": {"maxItems": 50}},
        "Discord": {"content": {"maxLength": 2000}, "embeds": {"maxItems": 10}, "username": {"maxLength": 80}},
    }
    return Method(
        name=f"{service.lower()}_message",
        input_schema={"type": "object", "properties": limits.get(service, {})},
        # Without `wait`, Discord answers before it knows whether the message was saved.
        request=Request(method="POST", query={"wait": "true"} if service == "Discord" else {}),
        responses={"2xx": {"status": "{{status}}", "sent": True}},
    )


async def _post(context: NodeContext, service: Service, message: dict[str, Any]) -> dict[str, Any]:
    with asserting("sent_ok"):
        given = {name: value for name, value in message.items() if value is not None}
        return dict(await call_method(context, service, _webhook(service.name), given))


class SlackMessage(Settings):
    """Posts a message to Slack through an incoming webhook."""

    message: str = Field(min_length=1, description="In mrkdwn. Filled-in text cannot mention or disguise a link.")
    webhook_url: str = Field("", description="By default, `SLACK_WEBHOOK_URL`.")
    channel: str = Field("", description="Only a legacy webhook can post to a channel other than its own.")
    blocks: list[dict[str, Any]] | None = Field(None, description="Block Kit. `message` is then the notification.")


@integration_node("slack_message", primary="sent", at_most_once=True, assertions={"sent_ok": status_in(200)})
async def slack_message(settings: SlackMessage, context: NodeContext) -> dict[str, Any]:
    def render(member: str, template: str) -> str:
        return context.templates.render(template, str if _is_address(member) else as_slack_text)

    url = await setting_or_server_side(
        context, fill_address(context, settings.webhook_url, "webhookUrl"), "SLACK_WEBHOOK_URL"
    )
    channel = render_required(context, "channel", settings.channel) or None
    message = fill_text({"text": settings.message, "blocks": settings.blocks or None}, render) | {"channel": channel}
    return await _post(context, Service("Slack", url), message) | {"channel": channel}


class TeamsMessage(Settings):
    """Posts a message or an adaptive card to Microsoft Teams through a webhook."""

    webhook_url: str = Field("", description="By default, `TEAMS_WEBHOOK_URL`.")
    message: str = Field("", description="In Markdown. Filled-in text stays text.")
    card_title: str = Field("", description="Makes it an adaptive card, as a Workflows webhook always gets.")
    card_body: str = Field("", description="By default, `message`.")


def _teams_status(reply: "Reply") -> "Reply":
    """A connector answers 200 even when Teams refused the message, and gives the real status in its text."""
    refused = re.search(r"Teams endpoint returned HTTP error (\d{3})", reply.readable)
    return replace(reply, status=int(refused[1]), reason="") if refused else reply


@integration_node("teams_message", primary="sent", at_most_once=True, assertions={"sent_ok": status_in(200, 202)})
async def teams_message(settings: TeamsMessage, context: NodeContext) -> dict[str, Any]:
    def render(template: str) -> str:
        return context.templates.render(template, lambda text: _as_markdown_text(text).replace("<", "&lt;"))

    url = await setting_or_server_side(
        context, fill_address(context, settings.webhook_url, "webhookUrl"), "TEAMS_WEBHOOK_URL"
    )
    # A Workflows webhook accepts plain text too, and then posts nothing.
    if settings.card_title or (_TEAMS_WORKFLOW in url and (settings.card_body or settings.message)):
        title = {"type": "TextBlock", "text": render(settings.card_title), "weight": "Bolder", "wrap": True}
        body = {"type": "TextBlock", "text": render(settings.card_body or settings.message), "wrap": True}
        card = {"type": "AdaptiveCard", "version": "1.4", "body": [title, body] if settings.card_title else [body]}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        message: dict[str, Any] = {"type": "message", "attachments": [attachment]}
    elif text := render(settings.message or settings.card_body):
        message = {"text": text}
    else:
        raise NodeError("there is nothing to send: give `message` or `cardTitle`", permanent=True)
    if (size := len(encode(message))) > _TEAMS_BYTES:
        raise NodeError(f"the message is {size:,} bytes, and Teams takes {_TEAMS_BYTES:,}: shorten it", permanent=True)
    return await _post(context, Service("Teams", url, amend=_teams_status), message)


class DiscordMessage(Settings):
    """Posts a message to Discord through a webhook."""

    webhook_url: str = Field(min_length=1)
    content: str = Field("", description="In Markdown. Only the mentions that are written here notify anyone.")
    username: str = "OpenAgentic"
    embeds: list[dict[str, Any]] | None = None


def _as_discord_text(text: str) -> str:
    return without_broadcasts(_as_markdown_text(text).replace("<", "\\<"))


@integration_node("discord_message", primary="sent", at_most_once=True, assertions={"sent_ok": status_in(200, 204)})
async def discord_message(settings: DiscordMessage, context: NodeContext) -> dict[str, Any]:
    def render(member: str, template: str) -> str:
        is_markdown = member in ("content", "title", "description", "name", "value")
        return context.templates.render(template, _as_discord_text if is_markdown else str)

    url = fill_address(context, settings.webhook_url, "webhookUrl")
    context.mask("webhookUrl", url)
    message = fill_text({"content": settings.content, "username": settings.username, "embeds": settings.embeds}, render)
    if not (message["content"].strip() or message["embeds"]):
        raise NodeError("there is nothing to send: give `content` or `embeds`", permanent=True)
    message["allowed_mentions"] = {
        "parse": ["everyone"] if re.search(r"@(everyone|here)\b", settings.content) else [],
        "users": sorted(set(re.findall(r"<@!?(\d+)>", settings.content))),
        "roles": sorted(set(re.findall(r"<@&(\d+)>", settings.content))),
    }
    return await _post(context, Service("Discord", url), message)
