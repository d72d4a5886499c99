import { ShieldAlert, ShieldCheck, ShieldQuestion } from "lucide-react";
import { useEffect, useState } from "react";
import { useApi } from "../api/client";
import type { KeyList } from "../api/types";
import { counted, moment } from "../ui/format";
import { Notice } from "../ui/Notices";
import { InvalidTrace } from "../verifier/bytes";
import { type Verified, verify } from "../verifier/trace";

export type Outcome = Verified | Error | undefined;

/** Checks the lines against `ownKey`, which is keys in hex with commas between them, or else against the keys that this server publishes. */
export function useVerdict(lines: string[] | undefined, ownKey = ""): Outcome {
  const { data, error } = useApi<KeyList>("/.well-known/sealflow-keys.json");
  const keys = ownKey || data?.keys.map((key) => key.publicKey).join();
  const [found, setFound] = useState<{ lines: string[]; keys: string; outcome: Outcome }>();
  useEffect(() => {
    if (!lines || !keys) return;
    let wanted = true;
    const keep = (outcome: Outcome) => wanted && setFound({ lines, keys, outcome });
    verify(lines, keys.split(",")).then(keep, keep);
    return () => {
      wanted = false;
    };
  }, [lines, keys]);
  if (!keys) return error;
  return found?.lines === lines && found?.keys === keys ? found.outcome : undefined;
}

export function Verdict({ outcome, ownKey, runId }: { outcome: Outcome; ownKey?: boolean; runId?: string }) {
  if (!outcome)
    return (
      <Notice tone="plain" icon={ShieldQuestion}>
        Checking the seal…
      </Notice>
    );
  if (outcome instanceof Error) {
    const invalid = outcome instanceof InvalidTrace;
    return (
      <Notice tone={invalid ? "bad" : "warn"} icon={ShieldAlert}>
        <strong>{invalid ? "Not valid." : "Not checked."}</strong> {outcome.message}
      </Notice>
    );
  }
  const { seal, publicKey, redacted } = outcome;
  if (runId && runId !== seal.executionId)
    return <Verdict outcome={new InvalidTrace("run", `The seal is that of run ${seal.executionId}.`)} />;
  const reserves = [
    ...(seal.state === "open" ? ["the run had not ended"] : []),
    ...(redacted.length ? [`${counted(redacted.length, "event")} redacted`] : []),
  ];
  return (
    <Notice tone={reserves.length ? "warn" : "good"} icon={ShieldCheck}>
      <details>
        <summary>
          <strong>
            {reserves.length ? `Verified in part: ${reserves.join(", and ")}.` : "Verified in this browser."}
          </strong>{" "}
          {counted(seal.eventCount, "event")} match the seal, signed with {ownKey ? "your" : "this server's"} key{" "}
          <code>{seal.keyId}</code>.
        </summary>
        <dl className="facts">
          <dt>Run</dt>
          <dd>
            <code>{seal.executionId}</code>, of the tenant {seal.tenantId}
          </dd>
          <dt>Signed</dt>
          <dd>{moment(seal.signedAt)}</dd>
          <dt>Content hash</dt>
          <dd>
            <code>{seal.contentHash}</code>
          </dd>
          <dt>{seal.certificate ? "Root key" : "Public key"}</dt>
          <dd>
            <code>{publicKey}</code>
          </dd>
        </dl>
      </details>
    </Notice>
  );
}
