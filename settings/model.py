"""Every setting, declared once: its type, how its text is read, what it means, and its default.

The field `lease_seconds` is the variable `SEALFLOW_LEASE_SECONDS`. The settings page is generated from this file.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Struct

from sealflow.flows.limits import Limits
from sealflow.settings.kinds import (
    DAYS,
    KEY_LIFETIME,
    LIST,
    PLACE,
    ROOT_KEY,
    SECONDS,
    SECRET,
    SECRETS,
    SWITCH,
    TEXT,
    TRIMMED,
    Kind,
    Secret,
    one_of,
    whole_number,
)

DEFAULT_TENANT = "default"
DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"

Text = Annotated[str, TEXT]
OptionalText = Annotated[str | None, TEXT]
Names = Annotated[tuple[str, ...], LIST]
Seconds = Annotated[float, SECONDS]
OptionalSecret = Annotated[Secret | None, SECRET]
Folder = Annotated[Path, Kind(Path)]
Level = Annotated[Literal["debug", "info", "warning", "error"], one_of("debug", "info", "warning", "error")]
LogFormat = Annotated[Literal["text", "json"], one_of("text", "json")]


class ProcessSettings(Struct, frozen=True, kw_only=True):
    data_dir: Annotated[Folder, "The folder of the embedded state"] = Path(".sealflow")
    database_url: Annotated[OptionalSecret, "A `postgresql://` URL. Without it, SQLite in the data folder"] = None
    service_key: Annotated[OptionalSecret, "Acts as an administrator of whichever tenant it names"] = None
    encryption_key: Annotated[OptionalSecret, "Encrypts stored secrets. Without it, one is generated"] = None
    old_encryption_keys: Annotated[tuple[Secret, ...], SECRETS, "Earlier keys that may still decrypt them"] = ()
    lost_encryption_keys: Annotated[Names, "The ids of keys that are lost for good"] = ()
    root_key: Annotated[str | None, ROOT_KEY, "A [root key](root-keys.md) in an HSM, Vault or KMS, or `none`"] = None
    root_key_credential: Annotated[OptionalSecret, "The HSM's PIN, or the token for Vault"] = None
    root_key_credential_file: Annotated[OptionalText, "A file that holds it instead, and is read at each use"] = None
    worker_key_seconds: Annotated[float, KEY_LIFETIME, "How long a key that the root certifies is valid"] = 3600

    allow_hosts: Annotated[Names, "Hosts on loopback or private networks that flows may call"] = ()
    allow_files: Annotated[Names, "Files of this machine, such as certificates, that flows may name"] = ()
    allow_identity: Annotated[Names, "Further clouds in which flows may act as this machine"] = ()

    model: Annotated[str, TRIMMED, "The model of nodes that say `auto`, as `provider:name`"] = ""
    model_timeout: Annotated[Seconds, "Seconds for which a provider may stay silent"] = 600
    oci_endpoints: Annotated[Names, "Endpoints besides Oracle's own that this machine's OCI keys sign for"] = ()
    google_token_url: Annotated[str, TRIMMED, "Where a flow's service account gets its token, if not at Google"] = ""
    embedding_model: Annotated[str, TRIMMED, "The model of new collections"] = f"local:{DEFAULT_EMBEDDER}"
    local_models: Annotated[Names, "Further `local:` models that flows may name"] = ()
    rerank_model: Annotated[Text, "The cross-encoder, from fastembed's list"] = "Xenova/ms-marco-MiniLM-L-6-v2"
    model_folder: Annotated[OptionalText, "A local model in `OWNER/NAME` under this folder is not fetched"] = None

    queues: Annotated[Names, "The task queues to work on, as `worker --queue` gives them, or `none`"] = ()
    worker_slots: Annotated[int, whole_number(2), "How many steps a worker takes at once, for each queue"] = 2000
    share_workflows: Annotated[bool, SWITCH, "`false` gives every run a Temporal workflow of its own"] = True
    drain_seconds: Annotated[Seconds, "After SIGTERM, how long running nodes may take to finish"] = 25
    lease_seconds: Annotated[Seconds, "How long a worker may be silent before its nodes are taken over"] = 15

    temporal_address: Annotated[OptionalText, "`host:port`. Without it, Temporal runs in the data folder"] = None
    temporal_namespace: Annotated[Text, "Temporal's namespace, which must exist"] = "default"
    task_queue: Annotated[Text, "Temporal's task queue, and the prefix of those that nodes name"] = "sealflow"
    temporal_api_key: Annotated[OptionalSecret, "Temporal's API key. It turns TLS on"] = None
    temporal_tls: Annotated[bool | None, SWITCH, "`true` for TLS with the system's authorities"] = None
    temporal_tls_ca: Annotated[OptionalText, "A file with another authority"] = None
    temporal_tls_server_name: Annotated[OptionalText, "The name in Temporal's certificate"] = None
    temporal_tls_cert: Annotated[OptionalText, "The file of the certificate for mTLS"] = None
    temporal_tls_key: Annotated[OptionalText, "The file of its private key"] = None

    public_url: Annotated[Text, "The server's address, in callback addresses and the links of notifications"] = ""
    keepalive_seconds: Annotated[Seconds, "How often a silent stream gets a keep-alive"] = 15
    webhook_reply_seconds: Annotated[Seconds, "How long a webhook's sender waits for a `webhook_response`"] = 30
    event_seconds: Annotated[Seconds, "How long events are kept, and so how long a duplicate is noticed"] = 604_800
    session_seconds: Annotated[Seconds, "How long a sign-in to the dashboard lasts"] = 43_200
    dashboard_cards: Annotated[OptionalText, "The path of a JavaScript module that draws plugins' cards"] = None
    user: Annotated[OptionalText, "Who the command line acts as. Without it, `$USER` or the account's name"] = None

    oidc_issuer: Annotated[OptionalText, "The OpenID Connect provider's URL, exactly as in `iss`"] = None
    oidc_audience: Annotated[Names, "The audiences that a token may have. Required with an issuer"] = ()
    oidc_tenant: Annotated[Text, "The tenant of everyone who signs in that way"] = DEFAULT_TENANT
    oidc_tenant_claim: Annotated[OptionalText, "A claim that holds the tenant instead"] = None
    oidc_user_claim: Annotated[Text, "The claim that holds the user's id"] = "sub"
    oidc_roles_claim: Annotated[Text, "The claim that holds the user's roles"] = "sealflow_roles"
    oidc_groups_claim: Annotated[Text, "The claim that holds the user's groups"] = "groups"

    retention_days: Annotated[float | None, DAYS, "Days from a run's end until it is archived and removed"] = None
    archive: Annotated[str | None, PLACE, "Where archived traces go: a folder, or `s3://BUCKET/PREFIX`"] = None
    timestamp_url: Annotated[OptionalSecret, "An RFC 3161 authority that stamps the ledgers' checkpoints"] = None
    timestamp_seconds: Annotated[Seconds, "How often a ledger that has grown is stamped"] = 3600
    log_format: Annotated[LogFormat, "`text` or `json`"] = "text"
    log_level: Annotated[Level, "`debug`, `info`, `warning` or `error`"] = "warning"

    # These come from families of variables.
    limits: Limits
    """`SEALFLOW_MAX_*`."""
    signing_variables: Mapping[str, str]
    """The variables among `SIGNING_SECRET` and its alternatives that are set. The first one signs."""
    previous_signing_secrets: tuple[Secret, ...]
    """`PREVIOUS_SIGNING_SECRET*`."""
    tenant_secrets: Mapping[str, str]
    """`SEALFLOW_SECRET_*`, by variable."""
    env: Mapping[str, str]
    """The variables that other software defines, such as `PATH` and `OPENAI_API_KEY`."""
