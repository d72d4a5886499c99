"""The keys with which approvers sign their votes."""

from pydantic import Field

from sealflow.service.access import approver_keys
from sealflow.service.api.responses import Reply
from sealflow.service.api.routes.admin.identity import Name
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.replies.approver_keys import ApproverKeyEnrolled, ApproverKeyInfo, ApproverKeyList
from sealflow.service.replies.common import Success
from sealflow.store.governance.approver_keys import EnrolledKey, enrolled_keys
from sealflow.tracing.approvers.key_list import line_for

_PATH = "/api/approver-keys"


class Enrolment(Model):
    public_key: str = Field(
        alias="publicKey",
        max_length=20_000,
        description="The line of an SSH key's `.pub` file, or `passkey` and the base64 of a DER public key.",
    )
    name: Name | None = Field(None, description="Such as the device that holds it.")
    credential_id: str | None = Field(
        None,
        alias="credentialId",
        max_length=1364,
        pattern="^([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$",
        description="A passkey's id, in base64.",
    )
    site: Name | None = Field(None, description="A passkey's relying party, which is the dashboard's host.")


class Whose(Model):
    all: bool = Field(False, description="Everyone's, which needs the role `auditor`.")


def _describe(key: EnrolledKey) -> ApproverKeyInfo:
    return {
        "id": key.id,
        "userId": key.user_id,
        "name": key.name,
        "publicKey": key.public_key,
        "fingerprint": key.fingerprint,
        "credentialId": key.credential_id,
        "site": key.site,
        "createdAt": key.created_at,
        "line": line_for(key.user_id, key.public_key),
    }


@route("GET", _PATH, "any")
async def list_approver_keys(call: Call[None, Whose]) -> Reply[ApproverKeyList]:
    """The caller's passkeys and SSH keys."""
    if is_for_all := call.query().all:
        call.caller.require("auditor")
    user_id = None if is_for_all else approver_keys.signer_name(call.caller)
    return Reply({"keys": [*map(_describe, await enrolled_keys(call.services.database, call.tenant, user_id))]})


@route("POST", _PATH, "approver", replies={201: "Enrolled", 409: "The key is another user's, or there are too many"})
async def enrol_approver_key(call: Call[Enrolment]) -> Reply[ApproverKeyEnrolled]:
    """Enrol a public key of one's own, to sign votes with."""
    key = await approver_keys.enrol(call.services, call.caller, **dict(await call.body()))
    return Reply({"success": True, "key": _describe(key)}, 201)


@route("DELETE", _PATH + "/{keyId}", "any")
async def remove_approver_key(call: Call) -> Reply[Success]:
    """Remove a key of one's own, or anyone's as an administrator. What it has signed stays valid."""
    await approver_keys.remove(call.services, call.caller, call.path("keyId"))
    return Reply({"success": True})
