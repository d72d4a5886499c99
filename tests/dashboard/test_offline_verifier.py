"""The verifier in one HTML file gives the verdicts of the one in Python."""

import io
import json
import random
import re
import time

import msgspec
import pytest
from playwright.async_api import expect

from sealflow.store.audit.ledger import Ledger
from sealflow.store.audit.standing import note_standing
from sealflow.tracing import InvalidTrace, clock, verify
from sealflow.tracing.archive import verify_archive
from sealflow.tracing.checkpoint import Checkpoint
from sealflow.tracing.key_files import as_pem
from sealflow.tracing.ledger.export_file import CARRIED, ENTRIES, MANIFEST
from sealflow.tracing.lines import timestamp
from sealflow.tracing.merkle import MerkleTree, consistency_spans, entry_leaf, peak_spans
from tests.support.browser import PATIENCE_MS, Dashboard
from tests.support.exports import Audited, files_of, repacked, resigned
from tests.support.flows import chain, node
from tests.support.runs import eventually
from tests.support.stress import damaged_traces as traces
from tests.support.stress.damaged_traces import ROOT_KEY, TRUSTED, WORKER
from tests.support.stress.forgery import KEYS, Forgery, sealed

MARKUP = "<img src=x>"


class Verifier(Dashboard):
    async def give(self, label, files):
        given = [{"name": name, "mimeType": "", "buffer": content} for name, content in files.items()]
        await self.page.get_by_label(label).set_input_files(given)

    async def verdicts(self, files=None):
        """By file: `valid`, the name of the check that it fails, or why it was not checked."""
        if files:
            await self.give("Traces and exports", files)
        last = self.page.locator("section").last
        await expect(last).to_have_text(re.compile(": (valid|NOT VALID|NOT CHECKED)"))
        found = {}
        for text in await self.page.locator("section").all_inner_texts():
            heading, detail, *_ = filter(None, text.splitlines())
            name, _, verdict = heading.rpartition(": ")
            found[name] = {"valid": "valid", "NOT VALID": detail.partition(":")[0]}.get(verdict, detail)
        return found


@pytest.fixture
async def verifier(tab, browser, tmp_path):
    """The file is downloaded from the dashboard, and opened in a browser that has no network."""
    await tab.visit("/verify")
    async with tab.page.expect_download() as download:
        await tab.page.get_by_role("link", name="offline verifier").click()
    await (await download.value).save_as(file := tmp_path / "verify.html")
    async with await browser.new_context(offline=True) as context:
        context.set_default_timeout(PATIENCE_MS)
        verifier, loaded = Verifier(await context.new_page(), None), []
        verifier.page.on("request", lambda request: loaded.append(request.url))
        await verifier.page.goto(file.as_uri())
        await verifier.give("key files", {"root.pem": as_pem(ROOT_KEY.public).replace("\n", "\r\n").encode("utf-16")})
        await verifier.fill({"Public keys": f"{KEYS.public.raw.hex().upper()}\n\n"})
        yield verifier
        assert (verifier.faults, loaded) == ([], [file.as_uri()])


def in_python(check, content, *arguments):
    try:
        found = check(io.BytesIO(content), TRUSTED, *arguments)
    except InvalidTrace as error:
        return error.check
    return next((finding.check for finding in getattr(found, "findings", ())), "valid")


async def test_both_verifiers_are_held_to_one_set_of_traces(verifier):
    events = [traces.START, *map(traces.event, range(1, 4500)), traces.event(4500, "execution_complete")]
    good = traces.SAVED_ELSEWHERE | {f"spelling {n}": traces.holding(one) for n, one in enumerate(traces.SPELLINGS)}
    good |= {"certified": traces.CERTIFIED, "long": sealed(events), MARKUP: sealed(traces.EVENTS, tenant=MARKUP)}
    files = good | {name: trace for name, (trace, _, _) in traces.DAMAGED.items()}
    expected = dict.fromkeys(good, "valid") | {name: check for name, (_, check, _) in traces.DAMAGED.items()}
    assert await verifier.verdicts(files) == expected
    shown = await verifier.page.locator("#verdicts").inner_text()
    for name, (_, check, seq) in traces.DAMAGED.items():
        assert seq is None or f"{name}: NOT VALID\n\n{check}: Event {seq} " in shown
    assert f"Tenant {MARKUP}," in shown
    await verifier.audit("offline verifier")

    chance, mutants = random.Random(3), {}
    pieces = [b"", b"\t", b"\n", b"\r", b" ", b'"', b"\\", b"{", b"}", b",", b":", b"0", b'"seq":1,']
    for number in range(200):
        trace = bytearray(chance.choice([traces.TRACE, traces.CERTIFIED]))
        at = chance.randrange(len(trace))
        trace[at : at + chance.choice([0, 1, 30])] = chance.choice(pieces)
        # A cut character would be a second fault, and the two verifiers may name either.
        mutants[str(number)] = trace.decode(errors="ignore").encode()
    assert await verifier.verdicts(mutants) == {name: in_python(verify, trace) for name, trace in mutants.items()}

    await verifier.give("Traces and exports", {name: files[name] for name in ("open seal", "redacted")})
    for option in ("Redacted or erased", "had not ended"):
        await verifier.page.get_by_label(option).check()
    assert await verifier.verdicts() == {"open seal": "valid", "redacted": "valid"}
    await verifier.fill({"Public keys": "abc"})
    assert "holds no public key" in (await verifier.verdicts())["redacted"]


def with_manifest(archive, **claims):
    return repacked(archive, lambda files: files.update({MANIFEST: json.dumps(json.loads(files[MANIFEST]) | claims)}))


def edited(name, change):
    return lambda files: files.update({name: change(files[name])})


def forged(trace):
    forgery = Forgery(trace)
    forgery.events[0]["input"] = "something else"
    return forgery.signed()


def in_the_first_format(archive, tenant):
    """An export of the middle of a ledger of seals alone, as release 0.1.0 made it, and a checkpoint from before."""
    sealed_traces = [content for name, content in files_of(archive).items() if name.startswith("traces/")]
    seals = [trace.splitlines()[-1] for trace in sealed_traces]

    def root(start, end):
        tree = MerkleTree()
        for seal in seals[start:end]:
            tree.add(entry_leaf(seal))
        return tree.root()

    since, before = (json.loads(seals[index])["signedAt"] for index in (3, 5))
    manifest = {
        "checkpoint": Checkpoint.sign(KEYS, tenant, len(seals), root(0, len(seals))),
        "since": since,
        "before": before,
        "first": 2,
        "peaks": [root(*span).hex() for span in peak_spans(0, 2)],
        "consistency": {size: [root(*span).hex() for span in consistency_spans(size, len(seals))] for size in (1, 6)},
    }
    files = {MANIFEST: msgspec.json.encode(manifest), ENTRIES: b"\n".join(seals[2:6])}
    files |= {f"traces/{index}.jsonl": sealed_traces[index] for index in (3, 4)}
    return repacked(archive, lambda old: (old.clear(), old.update(files))), Checkpoint.sign(KEYS, tenant, 1, root(0, 1))


async def test_both_verifiers_are_held_to_one_set_of_exports(app, api, verifier, monkeypatch):
    monkeypatch.setattr("sealflow.store.audit.standing._MIN_SPACING", 1)
    tenant = Audited(app, api)
    waiting = await tenant.api.start(await tenant.api.save(chain(node("gate", "human_approval"))))

    async def is_waiting():
        return (await tenant.api.execution(waiting))["waiting_for"]

    await eventually(is_waiting)
    await tenant.run(2)
    early = await tenant.checkpoint()
    await note_standing(Ledger(tenant.database), tenant.name)
    inside = await tenant.run(5)
    whole, kept = await tenant.export(), await tenant.checkpoint()
    period = await tenant.export(**{"from": await tenant.signed_at(inside[1]), "to": timestamp()})
    first_format, first_kept = in_the_first_format(whole, tenant.name)
    ended, still_open = (next(name for name in files_of(whole) if name.startswith(one)) for one in ("traces", "open"))
    signed = msgspec.convert(json.loads(files_of(whole)[MANIFEST])["checkpoint"], Checkpoint)
    under_root = msgspec.to_builtins(Checkpoint.sign(WORKER, tenant.name, signed.size, bytes.fromhex(signed.root)))
    with monkeypatch.context() as patch:
        patch.setattr(clock.THIS_THREAD, "read", lambda: time.time() + 3600)
        late = Checkpoint.sign(KEYS, tenant.name, early.size, bytes.fromhex(early.root))

    def without_the_open_run(files, entries):
        entries[:] = [entry if waiting.encode() not in entry else b'{"type":"note","at":"2"}' for entry in entries]

    cases = {
        "whole": (whole, "valid"),
        "period": (period, "valid"),
        "under a root": (with_manifest(whole, checkpoint=under_root), "valid"),
        "first format": (first_format, "valid"),
        "first format, widened": (with_manifest(first_format, before="9000"), "period"),
        "first format, false proof": (with_manifest(first_format, consistency={6: ["0" * 64] * 3}), "ledger"),
        "passed off as the first format": (with_manifest(whole, format="sealflow-export/1"), "archive"),
        "widened": (with_manifest(period, since="1970"), "period"),
        "other size": (with_manifest(whole, checkpoint=under_root | {"size": 1}), "signature"),
        "dropped entry": (repacked(whole, edited(ENTRIES, lambda text: text.partition(b"\n")[2])), "ledger"),
        "nothing carried": (repacked(period, edited(CARRIED, lambda _: b"")), "ledger"),
        "not listed as open": (resigned(whole, without_the_open_run), "ledger"),
        "altered trace": (repacked(whole, edited(ended, lambda text: text.replace(b'"n":', b'"m":'))), "trace"),
        "swapped trace": (repacked(whole, lambda files: files.update({ended: files[still_open]})), "trace"),
        "forged while open": (repacked(whole, edited(still_open, forged)), "commitment"),
        "deleted trace": (repacked(whole, lambda files: files.pop(still_open)), "deletion"),
        "stray trace": (repacked(whole, lambda files: files.update({"traces/99.jsonl": files[ended]})), "archive"),
        "cut short": (whole[:-200], "archive"),
    }
    files = {name: archive for name, (archive, _) in cases.items()}
    expected = {name: check for name, (_, check) in cases.items()}
    assert (
        await verifier.verdicts(files) == expected == {name: in_python(verify_archive, files[name]) for name in files}
    )
    await verifier.shows(f"Open (1): {waiting}")

    def sign_again(files, _):
        forgery = Forgery(files[ended])
        forgery.events[-1]["output"] = "something else"
        files[ended] = forgery.signed()

    for archive, checkpoint, check in (
        (resigned(whole, sign_again), kept, "seal"),
        (whole, kept, "valid"),
        (first_format, first_kept, "valid"),
        (first_format, Checkpoint.sign(KEYS, tenant.name, 1, bytes(32)), "consistency"),
        (period, early, "proof"),
        (whole, Checkpoint.sign(KEYS, tenant.name, 3, bytes(32)), "consistency"),
        (whole, Checkpoint.sign(KEYS, tenant.name, 999, bytes(32)), "consistency"),
        (whole, Checkpoint.sign(KEYS, "another", 0, bytes(32)), "tenant"),
        (whole, late, "time"),
    ):
        await verifier.give("Checkpoints", {"kept.json": msgspec.json.encode(checkpoint).decode().encode("utf-16")})
        found = await verifier.verdicts({"q.zip": archive})
        assert found["q.zip"] == check == in_python(verify_archive, archive, [checkpoint])
