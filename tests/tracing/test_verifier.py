import json
import multiprocessing
import random
import subprocess
import sys
import tracemalloc

import pytest

from sealflow.tracing import InvalidTrace, PublicKey, SigningKeys, TraceCollector, verifier, verify
from sealflow.tracing.lines import commitment, leaf
from tests.support.shared import ROOT, SHARED, needs_shared
from tests.support.stress.damaged_traces import (
    CERTIFIED,
    DAMAGED,
    DIGEST,
    EVENTS,
    ROOT_KEY,
    SAVED_ELSEWHERE,
    SEAL,
    SPELLINGS,
    START,
    TRACE,
    TRUSTED,
    by_thief,
    event,
    holding,
    under_seal,
)
from tests.support.stress.forgery import KEYS, sealed


@pytest.mark.parametrize("trusted", [KEYS, KEYS.public, [PublicKey(bytes(32)), KEYS.public]])
def test_a_trace_verifies_by_secret_or_by_public_key(trusted):
    found = verify(TRACE, trusted, tenant="default", flow_digest=DIGEST)
    assert (found.seal.execution_id, found.flow_digest, found.outcome) == ("run-1", DIGEST, "execution_complete")


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_trace_is_refused_by_the_check_that_it_fails(name):
    trace, check, seq = DAMAGED[name]
    with pytest.raises(InvalidTrace, match=f"^{check}: ") as caught:
        verify(trace, TRUSTED)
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


@pytest.mark.parametrize("value", SPELLINGS)
def test_any_spelling_of_json_is_accepted(value):
    verify(holding(value), KEYS)


@pytest.mark.parametrize("saved", SAVED_ELSEWHERE.values(), ids=SAVED_ELSEWHERE)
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


@pytest.mark.slow
def test_no_byte_under_a_root_can_be_changed():
    verify(by_thief(), ROOT_KEY.public)
    assert_every_byte_counts(CERTIFIED, ROOT_KEY.public)


@pytest.mark.parametrize("name", ["uncertified key", "prolonged certificate", "dated after the certificate"])
def test_the_secret_also_checks_a_certificate(name):
    verify(CERTIFIED, KEYS)
    with pytest.raises(InvalidTrace, match=r"^certificate: "):
        verify(DAMAGED[name][0], KEYS)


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
