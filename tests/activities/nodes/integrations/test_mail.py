import asyncio

import pytest
from aiosmtpd.smtp import SMTP

from tests.support.flows import chain, node
from tests.support.nodes import error_of, output_of
from tests.support.servers.certificates import new_certificate
from tests.support.servers.mail import PASSWORD, TOKEN, USER, mail_server

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")


@pytest.fixture
async def mailbox(tmp_path, settings):
    async with mail_server(tmp_path) as box:
        await settings(SSL_CERT_FILE=str(box.certificate.file))
        box.data = {"smtpHost": "127.0.0.1", "smtpPort": box.port, "smtpUser": USER, "smtpPasswordRef": PASSWORD}
        box.data |= {"to": "ann@example.com", "subject": "Hello"}
        yield box


async def test_a_message_arrives_over_starttls(run_flow, mailbox):
    data = mailbox.data | {
        "to": '"Bö, B." <b@example.com>; {{more}}',
        "cc": "c@example.com,",
        "body": "<p>{{text}}</p>",
    }
    given = {"text": "<i>é</i>\n.\n", "more": ["d@example.com", "e@example.com"]}
    output = await output_of(run_flow, "send_email", given, **data)
    (envelope,), message = mailbox.envelopes, mailbox.message
    assert (envelope.mail_from, envelope.rcpt_tos) == ("bot@example.com", [f"{name}@example.com" for name in "bdec"])
    assert (message["To"].addresses[0].display_name, message["Message-ID"]) == ("Bö, B.", output["messageId"])
    assert (message.get_content_type(), message.get_content()) == (
        "text/html",
        "<p>&lt;i&gt;é&lt;/i&gt;<br>\n.<br>\n</p>",
    )


@pytest.mark.parametrize("text", ["a\r\nBcc: x@example.com", "=?utf-8?q?a=0ABcc:_x@example.com?=", "Grüße " * 40 + "x"])
async def test_a_subject_stays_text(run_flow, mailbox, text):
    await output_of(run_flow, "send_email", {"text": text}, **mailbox.data | {"subject": "{{text}}"})
    assert mailbox.message["Subject"] == " ".join(text.split())
    assert (mailbox.message["Bcc"], mailbox.envelopes[0].rcpt_tos) == (None, ["ann@example.com"])


async def test_a_name_cannot_add_a_recipient(run_flow, mailbox):
    data = mailbox.data | {"to": '"{{name}}" <ann@example.com>'}
    await output_of(run_flow, "send_email", {"name": 'A" <x@example.com>, "B'}, **data)
    assert mailbox.envelopes[0].rcpt_tos == ["ann@example.com"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"to": "ann@example.com\nBcc: x@example.com"}, "not an e-mail address"),
        ({"to": "ann"}, "not an e-mail address"),
        ({"cc": "nobody@example.com"}, "refused nobody@example.com: 550 no such user"),
        ({"smtpPasswordRef": "another-password"}, "535"),
    ],
)
async def test_a_message_reaches_everyone_or_nobody(run_flow, mailbox, change, cause):
    assert cause in await error_of(run_flow, "send_email", {}, **mailbox.data | change)
    assert not mailbox.envelopes


async def test_a_server_must_be_allowed_and_have_a_trusted_certificate(run_flow, mailbox, settings, tmp_path):
    (tmp_path / "other").mkdir()
    await settings(SSL_CERT_FILE=str(new_certificate(tmp_path / "other").file))
    assert "CERTIFICATE_VERIFY_FAILED" in await error_of(run_flow, "send_email", {}, **mailbox.data)
    await settings(SEALFLOW_ALLOW_HOSTS="")
    assert "SEALFLOW_ALLOW_HOSTS" in await error_of(run_flow, "send_email", {}, **mailbox.data)


async def test_a_message_that_was_not_confirmed_is_not_sent_again(run_flow, mailbox):
    mailbox.hangs_up = True
    retry = {"retryPolicy": {"maxRetries": 2, "delayMs": 1}}
    assert "outcome unknown" in await error_of(run_flow, "send_email", {}, **mailbox.data | retry)
    assert len(mailbox.envelopes) == 1


async def test_one_port_is_tls_from_the_start(run_flow, mailbox, monkeypatch):
    loop, context = asyncio.get_running_loop(), mailbox.certificate.for_server
    server = await loop.create_server(lambda: SMTP(mailbox, hostname="mail"), "127.0.0.1", 0, ssl=context)
    port = server.sockets[0].getsockname()[1]
    monkeypatch.setattr("sealflow.activities.net.smtp._IMPLICIT_TLS_PORT", port)
    await output_of(run_flow, "send_email", {}, **mailbox.data | {"smtpPort": port})
    server.close()
    assert mailbox.message["Subject"] == "Hello"


async def test_outlook_signs_in_with_the_servers_account(run_flow, mailbox, settings):
    await settings(OUTLOOK_USER="bot@example.com", OUTLOOK_PASSWORD=PASSWORD)
    await settings(OUTLOOK_SMTP_HOST="127.0.0.1", OUTLOOK_SMTP_PORT=str(mailbox.port))
    data = {"to": "ann@example.com", "subject": "Hello", "body": "{{text}}", "isHtml": False}
    assert (await output_of(run_flow, "outlook_email", {"text": "a < b"}, **data))["to"] == "ann@example.com"
    assert (mailbox.message["From"], mailbox.message.get_content()) == ("bot@example.com", "a < b")


async def test_outlook_signs_in_with_a_token_and_a_failure_to_get_one_sends_nothing(
    run_flow, mailbox, service, settings
):
    server = {"USER": USER, "SMTP_HOST": "127.0.0.1", "SMTP_PORT": str(mailbox.port), "TOKEN_URL": service.url}
    client = {"CLIENT_ID": "app", "CLIENT_SECRET": "the-clients-secret"}
    await settings(**{f"OUTLOOK_{name}": value for name, value in (server | client).items()})
    service.answers((504, "the-clients-secret is late"), {"access_token": TOKEN, "expires_in": 3599})
    mail = chain(node("it", "outlook_email", to="ann@example.com", subject="Hello"))
    failed, sent = await run_flow(mail), await run_flow(mail)
    assert ("could not sign in" in failed.error, "outcome unknown" in failed.error) == (True, False)
    assert (sent.status, len(mailbox.envelopes)) == ("completed", 1)
    assert service.requests[1].form == {
        "grant_type": "client_credentials",
        "scope": "https://outlook.office365.com/.default",
    }
    assert not any(text.encode() in failed.trace + sent.trace for text in (TOKEN, "the-clients-secret"))


async def test_a_connection_for_notices_can_sign_in_with_a_token(tenant, mailbox, service):
    auth = {"type": "oauth2", "tokenUrl": service.url, "clientId": "app", "clientSecret": "the-clients-secret"}
    service.answers({"access_token": TOKEN})
    await tenant.connect(
        "mail", kind="smtp", host="127.0.0.1", port=mailbox.port, user=USER, auth=auth, **{"from": USER}
    )
    assert (await tenant.api.ok("POST", "/api/connections/mail/test"))["ok"]
