"""What each kind of connection holds. A new kind is a model here, and a member of `AnyConnection`."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    RootModel,
    SecretStr,
    SerializationInfo,
    model_validator,
)

from sealflow.flows.catalog import Settings
from sealflow.flows.durations import Milliseconds, WholeMilliseconds

HIDDEN = "[hidden]"


def _not_hidden(secret: SecretStr) -> SecretStr:
    # Keeping the old value instead would let whoever changes the address have the credential sent there.
    if secret.get_secret_value() == HIDDEN:
        raise ValueError("this stands for a credential that is never shown: send the credential itself again")
    if not secret.get_secret_value():
        raise ValueError("it cannot be empty")  # A database driver would then offer this machine's own.
    if "{{secret:" in secret.get_secret_value():
        raise ValueError("a connection holds the credential itself, encrypted, and not the name of a secret")
    return secret


def _shown(secret: SecretStr, info: SerializationInfo) -> str:
    return secret.get_secret_value() if info.context == "reveal" else HIDDEN


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must start with http:// or https://, and name a host")
    if "@" in parts.netloc:
        raise ValueError("it cannot hold a user: credentials go in `auth`")
    return url


def _secret_web_address(url: SecretStr) -> SecretStr:
    _web_address(url.get_secret_value())
    return url


def _without_query(url: str) -> str:
    if "?" in url or "#" in url:
        raise ValueError("paths are added to it, so it cannot hold a query or a fragment")
    return url


def _certificates(pem: str) -> str:
    import ssl

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (ssl.SSLError, TypeError):
        raise ValueError("it must be the text of a certificate, from -----BEGIN CERTIFICATE-----") from None
    return pem


Credential = Annotated[SecretStr, AfterValidator(_not_hidden), PlainSerializer(_shown)]
WebAddress = Annotated[str, AfterValidator(_web_address)]
Authorities = Annotated[
    Annotated[str, AfterValidator(_certificates)] | None,
    Field(description="Certificates in PEM, which replace the system's certificate authorities."),
]
BaseAddress = Annotated[WebAddress, AfterValidator(_without_query)]
SecretAddress = Annotated[Credential, AfterValidator(_secret_web_address)]
MailAddress = Annotated[str, Field(pattern=r"^[A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]+@[A-Za-z0-9.-]+$")]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")]


class Strict(Settings):
    # A misspelt setting would otherwise fall back to its default unnoticed.
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


class Bearer(Strict):
    type: Literal["bearer"] = "bearer"
    token: Credential


class Basic(Strict):
    type: Literal["basic"] = "basic"
    username: str
    password: Credential


class ApiKey(Strict):
    type: Literal["apiKey"] = "apiKey"
    name: str = Field(min_length=1)
    value: Credential
    place: Literal["header", "query"] = Field("header", alias="in")


class OAuth2(Strict):
    """The client credentials grant."""

    type: Literal["oauth2"] = "oauth2"
    token_url: WebAddress
    client_id: str
    client_secret: Credential
    scopes: tuple[str, ...] = ()
    resource: str | None = Field(None, description="The service that the token is for, where the issuer asks.")


class Connection(Strict):
    kind: str
    description: str = ""

    @property
    def reaches_host(self) -> bool:
        """Whether the connection names a local command or file, which a tenant's administrator may not set up."""
        return False

    def credentials(self) -> Iterator[str]:
        return _credentials_in(self)

    def revealed(self) -> str:
        """The connection as JSON, with the credentials in plain text."""
        return self.model_dump_json(context="reveal")


def _credentials_in(value: Any) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
        yield re.sub(r"(?i)^(bearer|basic|token|splunk) +", "", value.get_secret_value())
    elif isinstance(value, BaseModel | dict):
        for member in dict(value).values():
            yield from _credentials_in(member)


class Authenticated(Connection):
    """A connection over HTTP."""

    auth: Annotated[Bearer | Basic | ApiKey | OAuth2, Field(discriminator="type")] | None = None
    headers: dict[HeaderName, Credential] = Field({}, description="Sent with every request, and kept secret.")
    plain_headers: dict[HeaderName, str] = Field({}, description="Sent with every request, and not secret.")
    ca_certificate: Authorities = None


class HttpConnection(Authenticated):
    """A REST service, for operators and `k8s_sandbox_run`."""

    kind: Literal["http"] = "http"
    base_url: BaseAddress


class ProviderConnection(Connection):
    """The service behind a built-in tool."""

    kind: Literal["provider"] = "provider"
    provider: Literal["brave", "serper", "tavily", "searxng", "jina", "openai", "google"]
    base_url: BaseAddress | None = Field(None, description="Replaces the provider's own.")
    api_key: Credential | None = None
    options: dict[str, str] = Field({}, description="Sent with every request, such as a country or a `model`.")


class McpConnection(Authenticated):
    """An MCP server: a command that speaks over stdio, or a URL."""

    kind: Literal["mcp"] = "mcp"
    command: str | None = None
    args: tuple[str, ...] = ()
    cwd: str | None = None
    env: dict[str, Credential] = Field({}, description="Variables of the command, kept secret.")
    plain_env: dict[str, str] = Field({}, description="Variables of the command that are not secret.")
    url: WebAddress | None = None
    transport: Literal["http", "sse"] = Field("http", description="For a URL: streamable HTTP, or the older SSE.")
    timeout_ms: Milliseconds = Field(60_000, gt=0, description="For starting, and for each call.")
    trust_annotations: bool = Field(
        False, description="Believe what the server says is read-only, which needs no sign-off, or idempotent."
    )
    read_only_tools: tuple[str, ...] = Field((), description="Names, or patterns with `*`.")
    unattended_tools: tuple[str, ...] = Field((), description="Tools that change things, yet need no sign-off.")

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        return self

    @property
    def reaches_host(self) -> bool:
        return bool(self.command)


class DatabaseConnection(Connection):
    """A database server."""

    host: str = Field(pattern=r"^[A-Za-z0-9_.:-]+$")
    port: int = Field(gt=0, lt=65_536)
    database: str = Field(min_length=1, description="For Oracle, the service name.")
    user: str = Field(min_length=1)
    password: Credential
    ssl_mode: Literal["disable", "require", "verify-full"] = "verify-full"
    ca_certificate: Authorities = None
    timeout_ms: WholeMilliseconds = Field(30_000, gt=0, description="For connecting, and for each statement.")
    pool_size: int = Field(8, ge=1, le=100, description="The most sessions that one worker opens.")
    procedures: tuple[str, ...] = Field(
        (), description="What flows may call: whole packages (on PostgreSQL, schemas), or `package.procedure`."
    )
    idempotent_procedures: tuple[str, ...] = Field(
        (), description="Those of them that may be called again after a crash, as a second call changes nothing more."
    )


class PostgresConnection(DatabaseConnection):
    kind: Literal["postgresql"] = "postgresql"
    port: int = Field(5432, gt=0, lt=65_536)
    pool_mode: Literal["transaction", "session"] = Field(
        "transaction",
        description="Of a pooler such as PgBouncer, if there is one. In `session`, procedures may commit.",
    )


class OracleConnection(DatabaseConnection):
    kind: Literal["oracle"] = "oracle"
    port: int = Field(1521, gt=0, lt=65_536)


class MysqlConnection(DatabaseConnection):
    kind: Literal["mysql"] = "mysql"
    port: int = Field(3306, gt=0, lt=65_536)


class SqliteConnection(Connection):
    """A SQLite database, for data sources."""

    kind: Literal["sqlite"] = "sqlite"
    file_id: str | None = Field(None, description="An uploaded database.")
    path: str | None = Field(None, description="One on the worker's machine, which `SEALFLOW_ALLOW_FILES` lists.")
    timeout_ms: WholeMilliseconds = Field(30_000, gt=0, description="For each statement.")

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if bool(self.file_id) == bool(self.path):
            raise ValueError("give either `fileId` or `path`")
        return self

    @property
    def reaches_host(self) -> bool:
        return bool(self.path)


class SmtpConnection(Connection):
    """A mail server, for notices of requests. Each goes to the users whom its request waits for."""

    kind: Literal["smtp"] = "smtp"
    host: str = Field(pattern=r"^[A-Za-z0-9_.:-]+$")
    port: int = Field(587, gt=0, lt=65_536, description="465 is TLS from the start. Any other must offer STARTTLS.")
    user: str = Field(min_length=1)
    password: Credential | None = None
    auth: OAuth2 | None = Field(None, description="In place of a password, as Microsoft 365 needs.")
    sender: MailAddress = Field(alias="from")
    to: tuple[MailAddress, ...] = Field((), description="Addresses that get every notice as well.")

    @model_validator(mode="after")
    def _has_one_credential(self) -> Self:
        if (self.password is None) == (self.auth is None):
            raise ValueError("give either `password` or `auth`")
        return self


class SlackConnection(Connection):
    """A Slack channel's incoming webhook, for notices of requests."""

    kind: Literal["slack"] = "slack"
    url: SecretAddress


class WebhookConnection(Connection):
    """A URL to which notices of requests are posted as JSON."""

    kind: Literal["webhook"] = "webhook"
    url: SecretAddress
    secret: Credential | None = Field(None, description="Signs each notice, in `X-Webhook-Signature`.")


class AnyConnection(RootModel[Connection]):
    model_config = ConfigDict(defer_build=True, hide_input_in_errors=True)
    root: Annotated[
        HttpConnection
        | ProviderConnection
        | McpConnection
        | PostgresConnection
        | OracleConnection
        | MysqlConnection
        | SqliteConnection
        | SmtpConnection
        | SlackConnection
        | WebhookConnection,
        Field(discriminator="kind"),
    ]
