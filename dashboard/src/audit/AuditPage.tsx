import { FileUp } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { RunView } from "../runs/RunView";
import { addFlow, addLines, type Run, startRun } from "../runs/useRun";
import { Button, FileButton } from "../ui/Button";
import { Failure, Status } from "../ui/Notices";
import { Page } from "../ui/Page";
import { digestOf, readLines } from "../verifier/bytes";
import { readKeys } from "../verifier/keys";
import { useVerdict, Verdict } from "./Verdict";

const NO_FLOW = JSON.stringify({ flow: { name: "A run whose flow is not attached", graph: { nodes: [], edges: [] } } });

async function runOf(lines: string[]) {
  const first = lines.findIndex((line) => line.includes("\t"));
  const digests = await Promise.all(lines.slice(0, first).map(digestOf));
  const run = startRun(lines[digests.indexOf(JSON.parse(lines[first] ?? "").flowDigest)] ?? NO_FLOW);
  for (const [index, digest] of digests.entries()) addFlow(run, digest, lines[index] ?? NO_FLOW);
  addLines(run, lines.slice(first));
  return run;
}

/** Verifies a trace file, and shows it only if it is valid. The file never leaves the browser. */
export function AuditPage() {
  const [file, setFile] = useState<{ name: string; lines: string[] }>();
  const [key, setKey] = useState("");
  const [run, setRun] = useState<Run>();
  const [unreadable, setUnreadable] = useState<Error>();
  const lastChosen = useRef<File>(undefined);
  const ownKeys = readKeys(key)?.join();
  const badKey = key !== "" && !ownKeys;
  const outcome = useVerdict(badKey ? undefined : file?.lines, ownKeys);
  const valid = outcome && !(outcome instanceof Error) ? file : undefined;
  useEffect(() => {
    setRun(undefined);
    if (valid) runOf(valid.lines).then(setRun);
  }, [valid]);

  function open(chosen?: File) {
    setFile(undefined);
    setUnreadable(undefined);
    lastChosen.current = chosen;
    if (!chosen) return;
    // A file that is slow to read must not take the place of one that was chosen after it.
    readLines(chosen).then(
      (lines) => lastChosen.current === chosen && setFile({ name: chosen.name, lines }),
      (error) => lastChosen.current === chosen && setUnreadable(error),
    );
  }

  const verdict = <Verdict outcome={outcome} ownKey={key !== ""} />;
  if (valid && run) {
    return (
      <div className="workspace">
        <header className="bar">
          <h1>{run.flow.name}</h1>
          <Status status={run.progress.status} />
          <span className="muted grow">{valid.name}</span>
          <Button onClick={() => open()}>Check another</Button>
        </header>
        {verdict}
        <RunView run={run} />
      </div>
    );
  }
  return (
    <Page title="Verify a trace" narrow>
      <section
        className="empty drop"
        aria-label="Drop a trace here"
        onDragOver={(event) => event.preventDefault()}
        onDrop={(event) => {
          event.preventDefault();
          open(event.dataTransfer.files[0]);
        }}
      >
        <FileUp size={28} aria-hidden />
        <h2>{file?.name ?? "Drop a trace file here"}</h2>
        <p>This browser hashes its events and checks its seal. The file is not uploaded.</p>
        <FileButton look="primary" onFile={open}>
          Choose a file
        </FileButton>
      </section>
      <Failure error={unreadable ?? (badKey ? "A public key is 64 hexadecimal digits, or 130 on P-256." : undefined)} />
      {file && !badKey && verdict}
      <div className="field">
        <label htmlFor="key">Public key</label>
        <input
          id="key"
          spellCheck={false}
          value={key}
          placeholder="The keys that this server publishes"
          onChange={({ target }) => setKey(target.value.trim())}
        />
        <p className="hint">
          To trust one key only, paste what <code>sealflow keys public</code> printed.
        </p>
      </div>
      <p className="hint">
        <a href="/assets/sealflow-verify.html" download>
          Download the offline verifier
        </a>
        : one HTML file that checks traces and exports of the ledger, with no server.
      </p>
    </Page>
  );
}
