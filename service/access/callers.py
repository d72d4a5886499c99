"""Who is asking, and what their roles allow."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args

from sealflow.flows.errors import Forbidden, Invalid, Problem
from sealflow.settings.config import DEFAULT_TENANT

if TYPE_CHECKING:
    from sealflow.store.access.visibility import Visibility
    from sealflow.store.db.database import Database

Role = Literal["viewer", "runner", "editor", "approver", "auditor", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
Need = Role | Literal["any", "runner or viewer"]
"""The role that a route requires of its caller."""
_MET_BY: dict[Need, tuple[Role, ...]] = {
    "any": ROLES,
    "runner or viewer": ("runner", "viewer", "editor", "auditor", "admin"),
    "viewer": ("viewer", "editor", "auditor", "admin"),
    "runner": ("runner", "editor", "admin"),
    "editor": ("editor", "admin"),
    "approver": ("approver", "admin"),
    "auditor": ("auditor", "admin"),
    "admin": ("admin",),
}
Authentication = Literal["token", "session", "oidc", "service_key", "command_line", "python"]
_PROVE_A_NAME: tuple[Authentication, ...] = ("token", "session", "oidc")
"""With the others, the caller says who they are."""
_IDENTIFIER = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:@+-]{0,127}")


def check_identifier(value: str, subject: str) -> str:
    """Tenants and run ids appear in seals, URLs and Temporal's ids, so they keep to a plain alphabet."""
    if not _IDENTIFIER.fullmatch(value):
        fix = "use 1 to 128 letters, digits and `_ . : @ + -`, starting with a letter or digit"
        raise Invalid(Problem("INVALID_ID", f"{value[:140]!r} cannot be {subject}", fix))
    return value


@dataclass(frozen=True)
class Caller:
    """The identity behind a request.

    Code in this process is an administrator, and `authenticate` gives others' roles.
    """

    tenant: str = DEFAULT_TENANT
    user_id: str | None = None
    email: str | None = None
    roles: tuple[str, ...] = ("admin",)
    groups: tuple[str, ...] = ()
    """The groups that an identity provider claims. Stored groups are looked up when they are needed."""
    is_operator: bool = False
    """Whether the caller holds the service key, and so may act in any tenant."""
    authenticated_by: Authentication | None = None
    """None where the service acts by itself, as for a schedule."""

    def __post_init__(self) -> None:
        check_identifier(self.tenant, "a tenant")

    @property
    def has_proven_name(self) -> bool:
        return self.authenticated_by in _PROVE_A_NAME

    def has(self, role: Need) -> bool:
        return any(held in _MET_BY[role] for held in self.roles)

    def require(self, role: Need) -> None:
        if not self.has(role):
            needed = "a role" if role == "any" else "the role " + " or ".join(map(repr, role.split(" or ")))
            raise Forbidden(f"this needs {needed}, and you have: {', '.join(self.roles) or 'none'}")

    def visibility(self, database: "Database") -> "Visibility":
        from sealflow.store.access.visibility import (
            Visibility,  # The command line needs roles, and starts without the store.
        )

        return Visibility(
            database,
            self.tenant,
            self.user_id,
            self.groups,
            sees_all=self.has("admin"),
            own_only=not self.has("viewer"),
        )

    def for_trace(self) -> dict[str, Any]:
        return {"userId": self.user_id, "email": self.email} | ({"groups": list(self.groups)} if self.groups else {})

    def as_author(self) -> dict[str, Any]:
        """The caller as a decision records them."""
        return self.for_trace() | ({"authenticatedBy": self.authenticated_by} if self.authenticated_by else {})
