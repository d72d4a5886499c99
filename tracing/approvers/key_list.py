"""An auditor's own list of approvers, with the public keys that each has handed over."""

import re
import shlex
from collections.abc import Iterable, Sequence

from sealflow.tracing.approvers.algorithms import BadSignature
from sealflow.tracing.approvers.keys import KINDS, ApproverKey
from sealflow.tracing.approvers.statements import statement
from sealflow.tracing.effects import Effect, Event
from sealflow.tracing.policy_check import Prover, Voter

_GROUPS = "groups="
_FORM = "NAME [groups=A,B] TYPE KEY"
# The key's comment is cut off before the rest is split, as it may hold a lone quote.
_LINE = re.compile(rf"(.+?)\s+((?:{'|'.join(map(re.escape, KINDS))})\s+[A-Za-z0-9+/=]{{40,}})(?:\s.*)?")


def line_for(name: str, key: ApproverKey | str) -> str:
    """The line that an approver hands to an auditor."""
    return f"{shlex.quote(name)} {key}"


class ApproverKeys:
    """Names and groups come from this list alone, since those in a trace are the operator's word."""

    def __init__(self, text: str) -> None:
        """Read lines of the form `NAME [groups=A,B] TYPE KEY [COMMENT]`. Raises ValueError."""
        self._holders: dict[str, tuple[str, ApproverKey]] = {}
        self._groups: dict[str, set[str]] = {}
        for number, line in enumerate(map(str.strip, text.splitlines()), 1):
            try:
                if line and not line.startswith("#"):
                    self._add(line)
            except ValueError as error:
                raise ValueError(f"line {number} is wrong: {error}") from None
        if not self._holders:
            raise ValueError(f"it lists no key: write a line `{_FORM}` for each")

    def _add(self, line: str) -> None:
        if not (found := _LINE.fullmatch(line)):
            raise ValueError(f"expected `{_FORM}`")
        name, *options = shlex.split(found[1])
        key = ApproverKey.parse(found[2])
        holder, _ = self._holders.setdefault(str(key), (name, key))
        if holder != name:
            raise ValueError(f"this key is also that of '{holder}', who would count twice")
        self._groups.setdefault(name, set()).update(_groups_in(options))

    def signer(self, tenant: str, run_id: str, request: Event, vote: Event) -> Voter | str:
        """Who has signed this vote on this request of this run, or else why nobody has."""
        try:
            name = vote["by"]["userId"]
            if not (signature := vote.get("signature")):
                return f"the vote of '{name}' is not signed"
            holder, key = self._holders.get(signature["key"], (None, None))
            if name not in self._groups:
                return f"'{name}' is not in the list of approvers' keys"
            if key is None or holder != name:
                return f"the vote of '{name}' is signed with a key that is not listed as theirs"
            key.check(statement(tenant, run_id, request, name, approved=vote["approved"]), signature)
        except BadSignature as error:
            return f"the signature of '{name}' is not valid: {error}"
        except (KeyError, TypeError, RecursionError):
            return "the vote or its request is malformed"
        return Voter(name, self._groups[name])

    def prover(self, tenant: str) -> Prover:
        """Tells who has signed for an effect itself, and not merely a request that the trace puts beside it."""
        used_for: dict[tuple[str, str], object] = {}

        def prove(effect: Effect, request: Event, vote: Event) -> Voter | str:
            if (request.get("toolName"), request.get("arguments")) != (effect.target.title, effect.arguments):
                return "the signature is for other arguments"
            use = effect.key or effect.seq
            if used_for.setdefault((effect.run_id, request["approvalId"]), use) != use:
                return "the signature is for another effect"
            return self.signer(tenant, effect.run_id, request, vote)

        return prove

    @property
    def holders(self) -> Iterable[tuple[str, ApproverKey]]:
        return self._holders.values()


def _groups_in(options: Sequence[str]) -> list[str]:
    for option in options:
        if not option.startswith(_GROUPS):
            raise ValueError(f"'{option}' is not `groups=A,B`; a name with spaces needs quotes")
    return [group for option in options for group in option.removeprefix(_GROUPS).split(",") if group]
