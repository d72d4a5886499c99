"""Replies about users, tokens, secrets and a tenant's settings."""

from collections.abc import Sequence

from typing_extensions import TypedDict

from sealflow.service.replies.common import Confirmation, Paging, Success
from sealflow.store.access.tenants import TenantSettings
from sealflow.store.access.users import Token
from sealflow.store.keys.secrets import Scope, Secret


class Me(TypedDict):
    tenant: str
    userId: str | None
    email: str | None
    roles: Sequence[str]
    groups: Sequence[str]


class UserInfo(TypedDict):
    userId: str
    email: str | None
    roles: Sequence[str]
    groups: Sequence[str]
    disabled: bool


class UserSaved(Success):
    user: UserInfo


class UserList(TypedDict):
    users: list[UserInfo]
    total: int


class TokenCreated(UserSaved):
    token: str
    """The token's secret text, which is shown only in this reply."""
    id: str
    user_id: str
    name: str | None
    created_at: str
    expires_at: str | None
    revoked_at: str | None


class TokenList(TypedDict):
    tokens: list[Token]
    total: int


class SignInLink(TypedDict):
    url: str
    path: str
    expiresIn: float


class CurrentSettings(TypedDict):
    settings: TenantSettings
    hasWebhook: bool


class SettingsSaved(Success):
    settings: TenantSettings


class OneSecret(TypedDict):
    secret: Secret


class SecretSaved(Confirmation, OneSecret):
    pass


class SecretList(Paging):
    secrets: list[Secret]


class SecretHeading(TypedDict):
    id: str
    name: str
    description: str | None
    scope: Scope
    workflow_id: str | None
    created_at: str


class SecretHeadingList(Paging):
    secrets: list[SecretHeading]


class KeyRotated(Success):
    rotated: int
