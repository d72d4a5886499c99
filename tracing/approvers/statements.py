"""The text that an approver signs.

It is made for a person to read, and holds all that they are shown. So the terminal can print the very bytes that are
signed, and an auditor rebuilds them from the trace. Every stored signature depends on each byte of this format.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

FORMAT = "sealflow-decision/1"
# Controls, and characters that are invisible or reorder text. The list is fixed, as Unicode's categories change.
_UNSEEN = re.compile(
    r"[\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u2028-\u202e\u2060-\u206f\u3164"
    r"\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U000e0000-\U000e0fff]"
)


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=2, sort_keys=True)
    return _UNSEEN.sub(lambda found: json.dumps(found[0])[1:-1], text)


def statement(tenant: str, run_id: str, request: Mapping[str, Any], approver: str, *, approved: bool) -> bytes:
    """`request` is an `approval_required` event, or the API's description of one."""
    fields = {
        "tenant": tenant,
        "run": run_id,
        "node": "/".join(filter(None, (request.get("path"), request["nodeId"]))),
        "request": request["approvalId"],
        "digest": request.get("digest"),
        "message": request.get("message"),
        "tool": request.get("toolName"),
        "arguments": request.get("arguments"),
        "approver": approver,
        "verdict": "approve" if approved else "reject",
    }
    lines = (f"{name}: {_shown(value)}" for name, value in fields.items() if value is not None)
    return "\n".join((FORMAT, *lines, "")).encode()
