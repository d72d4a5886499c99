import json
import multiprocessing
import random
import subprocess
import sys
import tracemalloc
from hashlib import sha256

import pytest

from sealflow.tracing import InvalidTrace, PublicKey, SigningKeys, TraceCollector, verifier, verify
from sealflow.tracing.lines import commitment, leaf
from tests.support.shared import ROOT, SHARED, needs_shared
from tests.support.stress.forgery import KEYS, sealed

FLOW = b'{"type":"flow","version":0,"flow":{}}'
DIGEST = sha256(FLOW).hexdigest()
SALT = '"salt":"' + "5a" * 16 + '"'


def event(seq, kind="note", public="", private=SALT + "}", run_id="run-1"):
    return f'{{"seq":{seq},"type":"{kind}","executionId":"{run_id}",{public}\t{private}'.encode()


START = event(0, "execution_start", f'"flowDigest":"{DIGEST}",', SALT + ',"input":{"name":"Zoë 陈"}}')
EVENTS = [START, event(1, private=SALT + ',"output":[1,2.5,null]}'), event(2), event(3, "execution_complete")]
TRACE = sealed(EVENTS, attachments=[FLOW])
SEAL = TRACE.splitlines()[-1]


def with_second(line):
    """Sealed correctly, so that only the check on the line itself can refuse it."""
    return sealed([START, line, *EVENTS[2:]])


def under_seal(*lines, seal=SEAL):
    return b"\n".join([*lines, seal, b""])


def hidden(line):
    public, _, private = line.partition(b"\t")
    return b'%b\t"redacted":"%b"}' % (public, commitment(private))


def holding(value):
    return with_second(event(1, private=f'{SALT},"output":{value}}}'))


DAMAGED = {
    "empty": (b"", "seal", None),
    "altered value": (TRACE.replace(b"2.5", b"2.6"), "hash", None),
    "dropped event": (under_seal(START, *EVENTS[2:]), "sequence", 1),
    "dropped last event": (under_seal(*EVENTS[:3]), "count", None),
    "repeated event": (under_seal(START, EVENTS[1], *EVENTS[1:]), "sequence", 2),
    "swapped events": (under_seal(START, EVENTS[2], EVENTS[1], EVENTS[3]), "sequence", 1),
    "foreign event": (with_second(event(1, run_id="run-2")), "run", 1),
    "cut before the seal": (TRACE.removesuffix(SEAL + b"\n"), "seal", None),
    "cut in an event": (TRACE[: TRACE.index(b"2.5")], "line", 1),
    "cut in the seal": (TRACE[:-20], "seal", None),
    "swapped flow": (TRACE.replace(b'"flow":{}', b'"flow":{"a":1}'), "attachment", None),
    "repeated flow": (FLOW + b"\n" + TRACE, "attachment", None),
    "not a flow": (b'{"type":"note"}\n' + TRACE, "attachment", None),
    "late flow": (under_seal(*EVENTS, FLOW), "seal", None),
    "another run's seal": (sealed(EVENTS, run_id="run-2"), "run", None),
    "relabelled tenant": (TRACE.replace(b'"default"', b'"acme"'), "signature", None),
    "another key": (sealed(EVENTS, keys=SigningKeys("another secret, which is long enough")), "key", None),
    "spaced seal": (under_seal(*EVENTS, seal=SEAL.replace(b',"state"', b', "state"')), "seal", None),
    "escaped seal": (under_seal(*EVENTS, seal=SEAL.replace(b"default", b"\\u0064efault")), "seal", None),
    "padded count": (under_seal(*EVENTS, seal=SEAL.replace(b'Count":4', b'Count":04')), "seal", None),
    "after the seal": (TRACE + SEAL, "seal", None),
    "open seal": (sealed(EVENTS[:2], final=False), "open", None),
    "final without an ending": (sealed(EVENTS[:2]), "ending", None),
    "after the ending": (sealed([*EVENTS, event(4, "execution_error")]), "ending", 4),
    "no start": (sealed([event(0), event(1, "execution_complete")]), "start", 0),
    "redacted": (under_seal(START, hidden(EVENTS[1]), *EVENTS[2:]), "redaction", 1),
    "typed seal": (with_second(event(1, "seal")), "type", 1),
    "typed flow": (with_second(event(1, "flow")), "type", 1),
    "seq true": (with_second(event("true")), "sequence", 1),
    "seq 1.0": (with_second(event("1.0")), "sequence", 1),
    "two tabs": (holding("\t1"), "line", 1),
    "tab inside a value": (with_second(event(1, public='"a":{"b":1,', private=SALT + "}}")), "json", 1),
    "public salt": (with_second(event(1, public='"s\\u0061lt":"",')), "line", 1),
    "public redacted": (with_second(event(1, public='"redacted":"",')), "line", 1),
    "no salt": (with_second(event(1, private='"output":1}')), "line", 1),
    "salted and redacted": (with_second(event(1, private=SALT + ',"redacted":""}')), "line", 1),
    "redacted and more": (with_second(hidden(EVENTS[1])[:-1] + b',"output":1}'), "line", 1),
    "key in both parts": (with_second(event(1, private=SALT + ',"type":"other"}')), "line", 1),
    "repeated key": (holding('[{"a":1,"a":1}]'), "json", 1),
    "repeated key, escaped": (holding('{"a":1,"\\u0061":2}'), "json", 1),
    "NaN": (holding("NaN"), "json", 1),
    "endless nesting": (holding("[" * 200_000), "json", 1),
    "not UTF-8": (with_second(event(1, private=SALT + ',"output":"é"}').replace(b"\xc3", b"\xff")), "json", 1),
}


@pytest.mark.parametrize("trusted", [KEYS, KEYS.public, [PublicKey(bytes(32)), KEYS.public]])
def test_a_trace_verifies_by_secret_or_by_public_key(trusted):
    found = verify(TRACE, trusted, tenant="default", flow_digest=DIGEST)
    assert (found.seal.execution_id, found.flow_digest, found.outcome) == ("run-1", DIGEST, "execution_complete")


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_trace_is_refused_by_the_check_that_it_fails(name):
    trace, check, seq = DAMAGED[name]
    with pytest.raises(InvalidTrace, match=f"^{check}: ") as caught:
        verify(trace, KEYS.public)
    assert caught.value.event == seq


@pytest.mark.parametrize(("demand", "check"), [({"tenant": "acme"}, "tenant"), ({"flow_digest": "0" * 64}, "flow")])
def test_a_demanded_tenant_or_flow_is_held_to(demand, check):
    with pytest.raises(InvalidTrace, match=f"^{check}: "):
        verify(TRACE, KEYS, **demand)


def test_the_secret_also_checks_the_hmac(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(SigningKeys, "tenant_mac", lambda *_: bytes(32))
        trace = sealed(EVENTS)
    verify(trace, KEYS.public)
    with pytest.raises(InvalidTrace, match="HMAC"):
        verify(trace, KEYS)


def test_a_line_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(verifier, "MAX_LINE_BYTES", 1000)
    with pytest.raises(InvalidTrace, match="a line is over"):
        verify(holding(json.dumps("x" * 1000)), KEYS)


@pytest.mark.parametrize("value", ['{"a": "\\u00e9\\/"}', "1E400", "-0", "1" * 60, '"\\ud800"', "[" * 300 + "]" * 300])
def test_any_spelling_of_json_is_accepted(value):
    verify(holding(value), KEYS)


@pytest.mark.parametrize(
    "saved",
    [
        TRACE.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + TRACE,
        TRACE.replace(b"\n", b"\n\r\n"),
        TRACE[:-1],
        under_seal(*EVENTS),
        TRACE + b" \r\n",
        b"\xff\xfe" + TRACE.decode().replace("\n", "\r\n").encode("utf-16-le"),
        b"\xfe\xff" + TRACE.decode().encode("utf-16-be"),
    ],
    ids=["windows", "mark", "empty lines", "no last line end", "captured stream", "blank", "PowerShell", "UTF-16 BE"],
)
def test_a_trace_survives_being_saved_elsewhere(saved):
    assert verify(saved, KEYS) == verify(TRACE, KEYS)


@pytest.mark.parametrize("style", [{}, {"indent": 2}, {"sort_keys": True}, {"separators": (",", ":")}])
def test_a_reformatted_trace_is_told_so(style):
    reformatted = "\n".join(json.dumps(json.loads(line), **style) for line in TRACE.splitlines())
    with pytest.raises(InvalidTrace, match="reformatted"):
        verify(reformatted.encode(), KEYS)


def assert_every_byte_counts(trace, trusted):
    for at, byte in enumerate(trace):
        for other in {byte ^ 1, byte ^ 0x20, *b" \t"} - {byte} if byte != 10 else ():
            with pytest.raises(InvalidTrace):
                verify(trace[:at] + bytes([other]) + trace[at + 1 :], trusted, allow_open=True, allow_redacted=True)


def test_no_byte_can_be_changed():
    assert_every_byte_counts(TRACE, KEYS.public)


def test_fuzzing_finds_no_crash_and_no_false_valid():
    chance = random.Random(11)
    pieces = [b"", b"\t", b"\n", b"\r", b'"', b"\\", b"{", b"}", b",", b"\xff", b"\0", b"\xef\xbb\xbf", SEAL, START]
    for _ in range(5000):
        trace = bytearray(TRACE)
        for _ in range(chance.randint(1, 4)):
            at, source = chance.randrange(len(trace) + 1), chance.randrange(len(TRACE))
            trace[at : at + chance.choice([0, 1, 30])] = chance.choice([*pieces, TRACE[source : source + 60]])
        try:
            verify(bytes(trace), KEYS.public)
        except InvalidTrace:
            continue
        assert list(verifier.read_lines(bytes(trace))) in (TRACE.splitlines(), TRACE.splitlines()[1:])


def test_whatever_the_collector_writes_verifies():
    chance = random.Random(5)

    def value(depth):
        text = "".join(chance.choices('a"\\\t\n\r\u2028é陈😀{}', k=chance.randrange(6)))
        if depth and chance.random() < 0.6:
            return chance.choice([[value(depth - 1), value(depth - 1)], {text: value(depth - 1), "salt": 1}])
        return chance.choice([text, None, True, chance.getrandbits(80), chance.random()])

    for _ in range(100):
        collector, lines = TraceCollector("a tenant's name", 'run "1"'), []
        for kind in ["execution_start", *["note"] * chance.randrange(9), "execution_complete"]:
            heading = json.dumps(collector.heading(kind, {"flowDigest": DIGEST})).encode()
            body = json.dumps({"output": value(4)}, ensure_ascii=chance.random() < 0.5).encode()
            lines.append(collector.add(heading, "0" * 32, body))
        assert verify(under_seal(*lines, seal=collector.seal(KEYS, final=True).line()), KEYS).seal.event_count == len(
            lines
        )


def peak_of_verifying(path):
    tracemalloc.start()
    with path.open("rb") as file:
        verify(file, KEYS, allow_open=True)
    return tracemalloc.get_traced_memory()[1]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_trace(tmp_path):
    path = tmp_path / "long.jsonl"
    path.write_bytes(sealed([START, *map(event, range(1, 10_000))], final=False))
    # Stopping tracemalloc can crash a process that has native threads, as this one may.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        peak = pool.apply(peak_of_verifying, (path,))
    assert peak < path.stat().st_size / 10


@pytest.mark.parametrize(
    ("code", "folders", "absent"),
    [
        (
            "[importlib.import_module(f'sealflow.tracing.{name}') for name in MODULES]",
            {"tracing"},
            {"pydantic", "aiohttp"},
        ),
        (
            "import sealflow.replay.replaying, sealflow.activities.registry as it; it.DEFAULT.node_types",
            {"tracing", "flows", "store", "activities", "replay", "settings", "supervision"},
            set(),
        ),
    ],
    ids=["tracing", "replay"],
)
def test_checking_a_trace_loads_no_server(code, folders, absent):
    modules = [path.stem for path in (ROOT / "tracing").glob("[a-z]*.py")]
    program = f"import importlib, sys; MODULES = {modules}; {code}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout.split()
    assert {name.split(".")[1] for name in loaded if name.startswith("sealflow.")} == folders
    assert not {"temporalio", *absent} & set(loaded)


@needs_shared
@pytest.mark.parametrize("name", ["final", "open", "redacted"])
def test_the_reference_traces_verify_and_no_changed_copy_does(name):
    folder = SHARED / "corpus" / "traces"
    values, trace = json.loads((folder / "values.json").read_bytes()), (folder / f"{name}.jsonl").read_bytes()
    keys = SigningKeys(values["secret"])
    assert keys.public.raw.hex() == values["publicKey"]
    parts = [line.split(b"\t") for line in trace.split(b"\n") if b"\t" in line]
    assert [leaf(public, commitment(private)).hex() for public, private in parts] == values["leaves"][: len(parts)]
    found = verify(trace, keys, allow_open=name == "open", allow_redacted=name == "redacted")
    assert found.seal.signed(keys).line() == trace.splitlines()[-1]
    assert_every_byte_counts(trace, keys.public)
