"""E-mail over SMTP. A server delivers a repeated message again, so each is sent at most once."""

import asyncio
import html
import re
import socket
import ssl
from functools import partial
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import Field

from sealflow.activities.errors import NodeError, describe
from sealflow.activities.net.hosts import allowed_addresses
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.required_values import require_values
from sealflow.activities.node_support.surroundings import config_of
from sealflow.activities.nodes.integrations.common import asserting, integration_node, one_line, server_side
from sealflow.flows.catalog import Settings
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.templates.rendering import parse
from sealflow.flows.values import as_text

if TYPE_CHECKING:
    from email.headerregistry import Address

    import aiosmtplib

_SECONDS = 60
_IMPLICIT_TLS_PORT = 465
_mail_node = partial(
    integration_node, primary="messageId", at_most_once=True, assertions={"sent_ok": lambda output: output["sent"]}
)


class OutlookEmail(Settings):
    """Sends an e-mail through Microsoft 365, with `OUTLOOK_USER` and `OUTLOOK_PASSWORD`."""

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


class _Account(NamedTuple):
    host: str
    port: str
    user: str
    password: str


@_mail_node("send_email")
async def send_email(settings: SendEmail, context: NodeContext) -> dict[str, Any]:
    require_values(context, smtpHost=settings.smtp_host, smtpUser=settings.smtp_user, **{"from": settings.sender})
    given = (settings.smtp_host, str(settings.smtp_port), settings.smtp_user, settings.smtp_password_ref)
    account = _Account(*map(context.render, given))
    context.mask("smtpPasswordRef", account.password)
    return await _send(context, settings, account, _render_addresses(context, settings.sender) or account.user)


@_mail_node("outlook_email")
async def outlook_email(settings: OutlookEmail, context: NodeContext) -> dict[str, Any]:
    held = await server_side(context, "OUTLOOK_USER", "OUTLOOK_PASSWORD", "OUTLOOK_SMTP_HOST", "OUTLOOK_SMTP_PORT")
    host, port = held.get("OUTLOOK_SMTP_HOST", "smtp.office365.com"), held.get("OUTLOOK_SMTP_PORT", "587")
    account = _Account(host, port, held["OUTLOOK_USER"], held["OUTLOOK_PASSWORD"])
    return await _send(context, settings, account, account.user)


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


def _addresses(setting: str, text: str) -> list["Address"]:
    from email import errors, policy

    # People separate addresses by semicolons too, and leave one at the end.
    entries = [entry for entry in re.findall(r'(?:"[^"]*"|[^,;])+', text) if entry.strip()]
    found = []
    for entry in entries:
        try:
            header = policy.default.header_factory("To", entry.strip())
            (address,) = header.addresses
            flawed = any(not isinstance(defect, errors.ObsoleteHeaderDefect) for defect in header.defects)
        except (ValueError, IndexError, AttributeError, errors.HeaderParseError):
            flawed = True
        if flawed or not (entry.strip().isprintable() and address.domain and address.addr_spec.isascii()):
            raise NodeError(f"`{setting}` holds {entry.strip()!r}, which is not an e-mail address", permanent=True)
        found.append(address)
    return found


def _compose(
    context: NodeContext, settings: OutlookEmail, people: dict[str, list["Address"]], identifier: str
) -> bytes:
    from email.header import Header
    from email.mime.text import MIMEText
    from email.utils import format_datetime, formataddr

    def as_html(text: str) -> str:
        return html.escape(text).replace("\n", "<br>\n")

    body = context.templates.render(settings.body, as_html if settings.is_html and not settings.trust_html else str)
    message = MIMEText(body, "html" if settings.is_html else "plain", "utf-8")
    for header, addresses in people.items():
        if addresses:
            message[header] = ",\n ".join(formataddr((each.display_name, each.addr_spec)) for each in addresses)
    subject = one_line(context.render(settings.subject))
    # Text that looks like an encoded word is itself encoded, or a reader would decode it.
    plain = subject.isascii() and "=?" not in subject and len(subject) < 70
    message["Subject"] = subject if plain else Header(subject, "utf-8", header_name="Subject").encode()
    message["Date"], message["Message-ID"] = format_datetime(context.now()), identifier
    return message.as_bytes()


async def _send(context: NodeContext, settings: OutlookEmail, account: _Account, sender: str) -> dict[str, Any]:
    require_values(context, to=settings.to, cc=settings.cc)
    to = _render_addresses(context, settings.to)
    people = {"From": _addresses("from", sender), "To": _addresses("to", to)}
    people["Cc"] = _addresses("cc", _render_addresses(context, settings.cc))
    if len(people["From"]) != 1 or not people["To"]:
        raise NodeError("a message needs one sender, and at least one address in `to`", permanent=True)
    if not (account.port.isdecimal() and 0 < int(account.port) < 65_536):
        raise NodeError(f"the SMTP port is '{account.port}', which is not a port", permanent=True)
    identifier = f"<{context.idempotency_key}@{people['From'][0].domain}>"
    recipients = list(dict.fromkeys(address.addr_spec for address in people["To"] + people["Cc"]))
    message = _compose(context, settings, people, identifier)
    with asserting("sent_ok"):
        await _deliver(context, account, people["From"][0].addr_spec, recipients, message)
    return {"sent": True, "messageId": identifier, "to": to}


async def _deliver(context: NodeContext, account: _Account, sender: str, recipients: list[str], data: bytes) -> None:
    """Every recipient is accepted before the message is sent, so it reaches all of them or none."""
    import aiosmtplib

    client, begun = aiosmtplib.SMTP(timeout=_SECONDS, start_tls=False, local_hostname="sealflow.invalid"), False
    try:
        await _sign_in(context, client, account)
        await client.mail(sender)
        for recipient in recipients:
            await client.rcpt(recipient)
        begun = True
        await client.data(data)
    except aiosmtplib.SMTPResponseException as error:
        subject = getattr(error, "recipient", "the message")
        message = f"{account.host} refused {subject}: {error.code} {error.message}"
        raise NodeError(message, permanent=error.code >= 500, status=error.code) from None
    except (aiosmtplib.SMTPException, OSError) as error:
        if begun:
            message = f"outcome unknown: the message was sent, and {account.host} did not confirm it: {error}"
            raise NodeError(message, permanent=True, reason=Reason.OUTCOME_UNKNOWN) from None
        raise NodeError(f"could not send through {account.host}:{account.port}: {describe(error)}") from None
    finally:
        client.close()


async def _sign_in(context: NodeContext, client: "aiosmtplib.SMTP", account: _Account) -> None:
    config, port = config_of(context), int(account.port)
    addresses = await allowed_addresses(context, account.host, port)
    tls = await asyncio.to_thread(ssl.create_default_context, cafile=config.env.get("SSL_CERT_FILE"))
    connected = await asyncio.to_thread(_connect, addresses, port)
    on_this_machine = ip_address(connected.getpeername()[0]).is_loopback
    await client.connect(hostname=account.host, sock=connected, use_tls=port == _IMPLICIT_TLS_PORT, tls_context=tls)
    await client.ehlo()
    if port != _IMPLICIT_TLS_PORT:
        if client.supports_extension("starttls"):
            await client.starttls(server_hostname=account.host, tls_context=tls)
            await client.ehlo()
        elif not on_this_machine:
            raise NodeError(f"{account.host} offers no STARTTLS, so nothing was sent to it", permanent=True)
    if client.supports_extension("auth"):
        await client.login(account.user, account.password)


def _connect(addresses: list[str], port: int) -> socket.socket:
    first, *others = addresses
    try:
        return socket.create_connection((first, port), _SECONDS / 4)
    except OSError:
        if not others:
            raise
    return _connect(others, port)
