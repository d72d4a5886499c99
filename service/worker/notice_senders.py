"""What a notice says, and how it goes by webhook, Slack or e-mail."""

import hmac
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from sealflow.activities.connections.authentication import build_auth
from sealflow.activities.connections.kinds import (
    Authenticated,
    Connection,
    SlackConnection,
    SmtpConnection,
    WebhookConnection,
)
from sealflow.activities.errors import NodeError
from sealflow.activities.net import smtp
from sealflow.activities.net.message_text import as_slack_text
from sealflow.activities.services import Services
from sealflow.flows.scheduler.state import Event
from sealflow.flows.values import as_text, encode
from sealflow.store.access.users import User, Users
from sealflow.store.runs.notices import KINDS
from sealflow.store.runs.requests import Request

_log = logging.getLogger(__name__)
_LONGEST_TEXT = 2000
_LONGEST_SUBJECT = 120
_PREFIXES = {"request": "", "reminder": "Reminder: ", "escalation": "Escalated: ", "delegation": "Delegated: "}


@dataclass(frozen=True)
class Notice:
    """Tells of one event of an open request."""

    tenant: str
    request: Request
    event: Event
    id: str
    """The same at every try, so that a receiver can recognise a repeat."""

    @property
    def kind(self) -> str:
        return KINDS[self.event["type"]]

    @property
    def is_approval(self) -> bool:
        return self.request.kind == "approval_required"

    @property
    def subject(self) -> str:
        opened, needed = self.request.events[0], "Approval" if self.is_approval else "Input"
        about = opened.get("message") or opened.get("title") or opened["nodeId"]
        return _shortened(f"{_PREFIXES[self.kind]}{needed} needed: {about}", _LONGEST_SUBJECT)

    def lines(self, public_url: str) -> Iterator[str]:
        """The notice as plain text, below its subject."""
        request, opened, ballot = self.request, self.request.events[0], self.request.ballot
        shown = {
            "Request": opened.get("message") or opened.get("description"),
            "Arguments": opened.get("arguments"),
            "From": self.event.get("by", {}).get("userId"),
            "Comment": self.event.get("comment"),
            "Waiting for": ", ".join([*ballot.awaited, *(f"the group {group}" for group in ballot.groups)]),
            "Asked at": opened["timestamp"],
            "Escalates at": ballot.escalates_at,
            "Expires at": opened.get("wakeAt"),
            "Flow": request.flow_name,
            "Run": request.run_id,
            "Inbox": public_url and f"{public_url}/#/inbox",
        }
        return (f"{name}: {_shortened(as_text(value), _LONGEST_TEXT)}" for name, value in shown.items() if value)

    def as_json(self, public_url: str) -> dict[str, Any]:
        request = self.request
        path = (
            f"approvals/{request.id}"
            if self.is_approval
            else f"executions/{request.run_id}/requests?request={request.id}"
        )
        link = f"{public_url}/api/workflows/{path}"
        return {
            "type": request.kind,
            "kind": self.kind,
            "tenant": self.tenant,
            "request": request.describe(),
            "url": link,
        }

    def is_for(self, user: User) -> bool:
        ballot = self.request.ballot
        if user.disabled or user.id in ballot.excluded:
            return False
        if self.kind == "delegation":
            return bool(user.id == self.event["to"])
        if ballot.names({"userId": user.id, "groups": user.groups}):
            return True
        return ballot.open_to_all and (
            "approver" in user.roles if self.is_approval else user.id == self.request.started_by
        )


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


async def send(services: Services, connection: Connection, notice: Notice) -> None:
    public_url = services.config.public_url.rstrip("/")
    if isinstance(connection, WebhookConnection):
        body, headers = encode(notice.as_json(public_url)), {"Idempotency-Key": notice.id}
        if connection.secret:
            signature = hmac.digest(connection.secret.get_secret_value().encode(), body, "sha256")
            headers["X-Webhook-Signature"] = f"sha256={signature.hex()}"
        await _post(services, connection.url.get_secret_value(), body, headers)
    elif isinstance(connection, SlackConnection):
        text = as_slack_text("\n".join([notice.subject, *notice.lines(public_url)]))
        await _post(services, connection.url.get_secret_value(), encode({"text": text, "mrkdwn": False}), {})
    elif isinstance(connection, SmtpConnection):
        await _mail(services, connection, notice, "\n".join(notice.lines(public_url)))
    else:
        raise NodeError(f"a connection of the kind {connection.kind} carries no notices: use smtp, slack or webhook")


async def _post(services: Services, url: str, body: bytes, headers: dict[str, str]) -> None:
    from sealflow.activities.net import http

    request = http.Request("POST", url, {"Content-Type": "application/json", **headers}, body=body)
    (await http.exchange(services.resources, request)).raise_for_status()


async def account_of(services: Services, connection: SmtpConnection) -> smtp.Account:
    account = partial(smtp.Account, connection.host, str(connection.port), connection.user)
    if connection.password:
        return account(connection.password.get_secret_value())
    signed_in = await build_auth(services.resources, Authenticated(kind="http", auth=connection.auth))
    return account(signed_in.token or "", is_token=True)


async def _mail(services: Services, connection: SmtpConnection, notice: Notice, text: str) -> None:
    """Only an administrator's addresses are used, so a flow cannot have a notice mailed to a stranger."""

    def skip(recipient: str) -> None:
        _log.warning("a notice of request %s cannot be mailed to %r", notice.request.id, recipient)

    users, to = await Users(services.database).all(notice.tenant), []
    for given in dict.fromkeys([*(user.email for user in users if user.email and notice.is_for(user)), *connection.to]):
        try:
            to += smtp.parse_addresses("to", given)
        except NodeError:
            skip(given)
    if not to:
        _log.warning("request %s waits for nobody who has an e-mail address", notice.request.id)
        return
    (sender,) = smtp.parse_addresses("from", connection.sender)
    sent_at = datetime.fromisoformat(notice.event["timestamp"])
    message = smtp.compose(
        {"From": [sender], "To": to}, notice.subject, text, f"<{notice.id}@{sender.domain}>", sent_at
    )
    recipients = [address.addr_spec for address in to]
    await smtp.deliver(
        services.config, await account_of(services, connection), sender.addr_spec, recipients, message, on_refusal=skip
    )
