import { Link } from "wouter";
import { call, url, useApi } from "../api/client";
import type { Approval, ApproverKeyList, Statement } from "../api/types";
import { obstacle, sign, usableHere } from "./webauthn";

export const KEYS = "/api/approver-keys";
export const KEYS_PAGE = "/inbox/keys";

/** The signature that an approval of this request needs, if it needs one. */
export async function signatureFor({ id, signed }: Approval) {
  if (!signed) return undefined;
  if (obstacle()) throw new Error(obstacle());
  const [{ keys }, { statement }] = await Promise.all([
    call<ApproverKeyList>("GET", KEYS),
    call<Statement>("GET", url`/api/workflows/approvals/${id}/statement`),
  ]);
  if (!usableHere(keys).length) throw new Error(`You have no passkey for ${location.hostname} to sign with.`);
  return sign(statement, usableHere(keys));
}

export function SigningNote({ approval: { signed } }: { approval: Approval }) {
  const { data } = useApi<ApproverKeyList>(signed ? KEYS : null);
  if (!signed) return null;
  // It stays one line, so that the buttons below it do not move when the keys have been read.
  return (
    <p className="muted">
      Needs your signature. {data && !usableHere(data.keys).length && <Link href={KEYS_PAGE}>Add a passkey</Link>}
    </p>
  );
}
