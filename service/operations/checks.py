"""The outcome of the last test of each connection and model, with advice for one that failed."""

import re
from typing import Literal, cast

from sealflow.flows.values import decode, encode
from sealflow.service.replies.resources import Check
from sealflow.store.db.database import Database, Write
from sealflow.store.definitions import Definitions
from sealflow.tracing.lines import timestamp

Tested = Literal["connection", "model"]

_ADVICE = {
    "outbound guard": "Its address is a private one. Ask whoever runs sealflow to allow that host.",
    "has no key": "It has no key. Give it one, or choose the secret that holds it.",
    "has no URL": "It has no address. Give it the URL of its server.",
    "has no price": "It has no price, and a budget needs one. Give it a rate under Budgets.",
    "budget": "A budget is spent. Raise it under Budgets, and test again.",
    "no quota": "The account has no quota left. Add credit at the provider.",
    r"rate limited|\b429\b": "It is refusing requests for now. Wait a minute, and test again.",
    r"\b(401|403|535)\b|authentication|accept the key|access denied|unauthorized|ORA-01017": (
        "It did not accept the credentials. Type them again, and check that they have not expired."
    ),
    r"certificate|\bssl\b|\btls\b": (
        "No secure connection could be made. Check that it offers TLS on this port, and give the certificate of its "
        "authority if that is a private one."
    ),
    r"database .* does not exist|unknown database": "It has no database of that name. Check the name.",
    r"\b404\b|not found": "It answered, but does not know what was asked for. Check the URL's path, and any name.",
    r"HTTP 5\d\d": "It is failing on its own side. Test again later, or look at its log.",
    "resolve|name or service|name resolution|nodename": "Its host name is unknown. Check the spelling.",
    "timed out|timeout|did not answer|no answer": (
        "It did not answer in time. Check that it is running, and that no firewall is in the way."
    ),
    "connect|refused|unreachable": "It cannot be reached. Check its address and port, and that it is running.",
}
"""By what the message says, as services and their libraries have no common code. The first that fits is given."""


def check_of(ok: bool, message: str) -> Check:
    check: Check = {"ok": ok, "message": message, "testedAt": timestamp()}
    fitting = (advice for sign, advice in _ADVICE.items() if re.search(sign, message[:2000], re.IGNORECASE))
    if not ok and (advice := next(fitting, None)):
        check["advice"] = advice
    return check


class Checks:
    def __init__(self, database: Database, tenant: str, subject: Tested) -> None:
        self._database = database
        self._tenant = tenant
        self._stored = Definitions(database, "connection check" if subject == "connection" else "model check")

    async def all(self) -> dict[str, Check]:
        return {name: cast(Check, decode(check)) for name, check in (await self._stored.all(self._tenant)).items()}

    async def keep(self, name: str, check: Check) -> None:
        await self._database.write(self._stored.put(self._tenant, name, encode(check).decode()))

    def forget(self, name: str) -> Write:
        """A test says nothing about what has been changed since."""
        return self._stored.delete(self._tenant, name)
