"""What someone who holds the signing key can do to a trace: change anything, and seal it again."""

import hashlib
import json

from sealflow.tracing import SigningKeys, TraceCollector
from sealflow.tracing.lines import ENDING_TYPES, commitment
from tests.support.processes import SIGNING_SECRET

KEYS = SigningKeys(SIGNING_SECRET)


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def sealed(lines, *, attachments=(), tenant="default", run_id="run-1", final=True, keys=KEYS):
    """A trace whose seal is right for these event lines, whatever they hold."""
    collector = TraceCollector(tenant, run_id)
    for line in lines:
        collector.add_line(line)
    return b"\n".join([*attachments, *lines, collector.seal(keys, final=final).line(), b""])


class Forgery:
    """`events` and `flows` are for changing. Events get new seqs, and `inputs` follow them."""

    def __init__(self, trace):
        lines = trace.removesuffix(b"\n").split(b"\n")
        self.seal = json.loads(lines.pop())
        self.flows = {hashlib.sha256(line).hexdigest(): json.loads(line) for line in lines if b"\t" not in line}
        self.events = [json.loads(line) for line in lines if b"\t" in line]

    def find(self, kind, node_id=None):
        return next(event for event in self.events if event["type"] == kind and node_id in (None, event.get("nodeId")))

    def drop(self, unwanted):
        self.events = [event for event in self.events if not unwanted(event)]

    def signed(self, redacting=lambda event: False):
        attachments = {old: compact(flow) for old, flow in self.flows.items()}
        seqs = {event["seq"]: seq for seq, event in enumerate(self.events)}
        lines = []
        for seq, event in enumerate(self.events):
            fields = event | {"seq": seq}
            if isinstance(fields.get("inputs"), list):
                fields["inputs"] = [seqs.get(source, source) for source in fields["inputs"] if type(source) is int]
            if isinstance(digest := fields.get("flowDigest"), str) and digest in attachments:
                fields["flowDigest"] = hashlib.sha256(attachments[digest]).hexdigest()
            public, _, private = compact(fields).partition(b'"salt":')
            private = b'"salt":' + private
            if redacting(event):
                private = b'"redacted":"%b"}' % commitment(private)
            lines.append(public + b"\t" + private)
        return sealed(
            lines,
            attachments=attachments.values(),
            tenant=self.seal["tenantId"],
            run_id=self.seal["executionId"],
            final=self.events[-1]["type"] in ENDING_TYPES,
        )
