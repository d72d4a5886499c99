"""E-mail over SMTP. A server delivers a repeated message again, so each is sent at most once."""

import html
import re
from functools import partial
from typing import Any
from urllib.parse import quote

from pydantic import Field

from sealflow.activities.connections.authentication import access_token
from sealflow.activities.connections.kinds import OAuth2
from sealflow.activities.errors import NodeError
from sealflow.activities.net.smtp import Account, compose, deliver, parse_addresses
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.effects import Target, request_effect
from sealflow.activities.node_api.required_values import require_values
from sealflow.activities.node_support.surroundings import config_of
from sealflow.activities.nodes.integrations.common import ServerSide, asserting, integration_node, server_side
from sealflow.flows.catalog import Settings
from sealflow.flows.templates.rendering import parse
from sealflow.flows.values import as_text

_OUTLOOK_SETTINGS = (
    *("USER", "PASSWORD", "SMTP_HOST", "SMTP_PORT"),
    *("TENANT_ID", "CLIENT_ID", "CLIENT_SECRET", "TOKEN_URL", "SCOPE"),
)
_TOKEN_URL = "https://login.microsoftonline.com/{}/oauth2/v2.0/token"
_SCOPE = "https://outlook.office365.com/.default"
_mail_node = partial(
    integration_node, primary="messageId", at_most_once=True, assertions={"sent_ok": lambda output: output["sent"]}
)


class OutlookEmail(Settings):
    """Sends an e-mail through Microsoft 365, as `OUTLOOK_USER`."""

    to: str = Field(min_length=1, description="Addresses, separated by commas or semicolons.")
    subject: str = Field(min_length=1)
    cc: str = ""
    body: str = ""
    is_html: bool = True
    trust_html: bool = Field(False, description="Filled-in text is HTML too, and is not escaped.")


class SendEmail(OutlookEmail):
    """Sends an e-mail through an SMTP server."""

    smtp_host: str = Field(min_length=1)
    smtp_port: int | str = Field(587, description="465 is TLS from the start. Any other must offer STARTTLS.")
    smtp_user: str = Field(min_length=1, description="Signs in, and is the sender unless `from` is given.")
    smtp_password_ref: str = Field(min_length=1, description="The password, as `{{secret:name}}`.")
    sender: str = Field("", alias="from")


@_mail_node("send_email")
async def send_email(settings: SendEmail, context: NodeContext) -> dict[str, Any]:
    require_values(context, smtpHost=settings.smtp_host, smtpUser=settings.smtp_user, **{"from": settings.sender})
    given = (settings.smtp_host, str(settings.smtp_port), settings.smtp_user, settings.smtp_password_ref)
    host, port, user, password = map(context.render, given)
    account = Account(host, port, user, password)
    context.mask("smtpPasswordRef", account.password)
    return await _send(context, settings, account, _render_addresses(context, settings.sender) or account.user)


@_mail_node("outlook_email")
async def outlook_email(settings: OutlookEmail, context: NodeContext) -> dict[str, Any]:
    held = await server_side(context, *(f"OUTLOOK_{name}" for name in _OUTLOOK_SETTINGS))
    host, port = held.get("OUTLOOK_SMTP_HOST", "smtp.office365.com"), held.get("OUTLOOK_SMTP_PORT", "587")
    if "OUTLOOK_PASSWORD" in held and "OUTLOOK_CLIENT_ID" not in held:
        account = Account(host, port, held["OUTLOOK_USER"], held["OUTLOOK_PASSWORD"])
    else:
        account = Account(host, port, held["OUTLOOK_USER"], await _outlook_token(context, held), is_token=True)
    return await _send(context, settings, account, account.user)


async def _outlook_token(context: NodeContext, held: ServerSide) -> str:
    client = {"clientId": held["OUTLOOK_CLIENT_ID"], "clientSecret": held["OUTLOOK_CLIENT_SECRET"]}
    url = held.get("OUTLOOK_TOKEN_URL") or _TOKEN_URL.format(quote(held["OUTLOOK_TENANT_ID"], safe=""))
    auth = OAuth2.model_validate(client | {"tokenUrl": url, "scopes": [held.get("OUTLOOK_SCOPE", _SCOPE)]})
    try:
        return await access_token(context, "OUTLOOK_ACCESS_TOKEN", auth)
    except NodeError as error:
        # Without the error's status and reason, as no message was sent whatever became of this request.
        is_refused = error.permanent or error.details.get("status") in (400, 401)
        raise NodeError(f"could not sign in to Microsoft: {error}", permanent=is_refused) from None


def _render_addresses(context: NodeContext, template: str) -> str:
    """A value that stands alone may list addresses. One within an address, such as a name, cannot add another."""
    parts, text = parse(template), ""
    for part, following in zip(parts, (*parts[1:], ""), strict=False):
        if isinstance(part, str):
            text += part
            continue
        value = context.templates.value(part)
        filled = ", ".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
        alone = text.rstrip()[-1:] in ",;" and isinstance(following, str) and following.lstrip()[:1] in ",;"
        text += filled if alone else re.sub(r'[,;:<>()\[\]"\\]', " ", filled)
    return text.strip()


def _body(context: NodeContext, settings: OutlookEmail) -> str:
    def as_html(text: str) -> str:
        return html.escape(text).replace("\n", "<br>\n")

    return context.templates.render(settings.body, as_html if settings.is_html and not settings.trust_html else str)


async def _send(context: NodeContext, settings: OutlookEmail, account: Account, sender: str) -> dict[str, Any]:
    require_values(context, to=settings.to, cc=settings.cc)
    to = _render_addresses(context, settings.to)
    people = {"From": parse_addresses("from", sender), "To": parse_addresses("to", to)}
    people["Cc"] = parse_addresses("cc", _render_addresses(context, settings.cc))
    if len(people["From"]) != 1 or not people["To"]:
        raise NodeError("a message needs one sender, and at least one address in `to`", permanent=True)
    if not (account.port.isdecimal() and 0 < int(account.port) < 65_536):
        raise NodeError(f"the SMTP port is '{account.port}', which is not a port", permanent=True)
    identifier = f"<{context.idempotency_key}@{people['From'][0].domain}>"
    recipients = list(dict.fromkeys(address.addr_spec for address in people["To"] + people["Cc"]))
    body, subject = _body(context, settings), context.render(settings.subject)
    message = compose(people, subject, body, identifier, context.now(), is_html=settings.is_html)
    sent = {"from": people["From"][0].addr_spec, "to": recipients, "subject": subject, "body": body}
    await request_effect(context, Target("smtp", host=account.host), sent)
    with asserting("sent_ok"):
        await deliver(config_of(context), account, people["From"][0].addr_spec, recipients, message)
    return {"sent": True, "messageId": identifier, "to": to}
