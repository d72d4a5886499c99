"""Composes e-mail, and sends it over SMTP through the outbound guard."""

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime
from ipaddress import ip_address
from typing import TYPE_CHECKING, NamedTuple

from sealflow.activities.errors import NodeError, describe
from sealflow.activities.net.hosts import addresses_for
from sealflow.activities.net.message_text import one_line
from sealflow.activities.net.tls import Trust
from sealflow.flows.scheduler.codes import Reason
from sealflow.settings.config import Config

if TYPE_CHECKING:
    from email.headerregistry import Address

    import aiosmtplib

_SECONDS = 60
_IMPLICIT_TLS_PORT = 465


class Account(NamedTuple):
    host: str
    port: str
    user: str
    password: str
    is_token: bool = False
    """The password is an OAuth access token."""


def parse_addresses(setting: str, text: str) -> list["Address"]:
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


def compose(
    people: dict[str, list["Address"]],
    subject: str,
    body: str,
    identifier: str,
    now: datetime,
    *,
    is_html: bool = False,
) -> bytes:
    """A message. `people` has the addresses of each header, such as `To`."""
    from email.header import Header
    from email.mime.text import MIMEText
    from email.utils import format_datetime, formataddr

    message = MIMEText(body, "html" if is_html else "plain", "utf-8")
    for header, addresses in people.items():
        if addresses:
            message[header] = ",\n ".join(formataddr((each.display_name, each.addr_spec)) for each in addresses)
    subject = one_line(subject)
    # Text that looks like an encoded word is itself encoded, or a reader would decode it.
    plain = subject.isascii() and "=?" not in subject and len(subject) < 70
    message["Subject"] = subject if plain else Header(subject, "utf-8", header_name="Subject").encode()
    message["Date"], message["Message-ID"] = format_datetime(now), identifier
    return message.as_bytes()


async def deliver(
    config: Config,
    account: Account,
    sender: str,
    recipients: list[str],
    data: bytes,
    *,
    on_refusal: Callable[[str], None] | None = None,
) -> None:
    """Send a message to all its recipients or none. With `on_refusal`, those refused for good are only reported."""
    import aiosmtplib

    async with _session(config, account) as client:
        await client.mail(sender)
        accepted = False
        for recipient in recipients:
            try:
                await client.rcpt(recipient)
                accepted = True
            except aiosmtplib.SMTPRecipientRefused as error:
                if on_refusal is None or error.code < 500:
                    raise
                on_refusal(recipient)
        if not accepted:
            return
        try:
            await client.data(data)
        except aiosmtplib.SMTPResponseException:
            raise
        except (aiosmtplib.SMTPException, OSError) as error:
            message = f"outcome unknown: the message was sent, and {account.host} did not confirm it: {error}"
            raise NodeError(message, permanent=True, reason=Reason.OUTCOME_UNKNOWN) from None


@asynccontextmanager
async def _session(config: Config, account: Account) -> AsyncIterator["aiosmtplib.SMTP"]:
    import aiosmtplib

    client = aiosmtplib.SMTP(timeout=_SECONDS, start_tls=False, local_hostname="sealflow.invalid")
    try:
        await _sign_in(config, client, account)
        yield client
    except aiosmtplib.SMTPResponseException as error:
        subject = getattr(error, "recipient", "the message")
        message = f"{account.host} refused {subject}: {error.code} {error.message}"
        raise NodeError(message, permanent=error.code >= 500, status=error.code) from None
    except (aiosmtplib.SMTPException, OSError) as error:
        raise NodeError(f"could not send through {account.host}:{account.port}: {describe(error)}") from None
    finally:
        client.close()


async def try_signing_in(config: Config, account: Account) -> None:
    async with _session(config, account):
        pass


async def _sign_in(config: Config, client: "aiosmtplib.SMTP", account: Account) -> None:
    port = int(account.port)
    addresses = await addresses_for(config, account.host, port)
    tls = await Trust(ca_file=config.env.get("SSL_CERT_FILE")).new_context()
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
        await (client.auth_xoauth2 if account.is_token else client.login)(account.user, account.password)


def _connect(addresses: list[str], port: int) -> socket.socket:
    first, *others = addresses
    try:
        return socket.create_connection((first, port), _SECONDS / 4)
    except OSError:
        if not others:
            raise
    return _connect(others, port)
