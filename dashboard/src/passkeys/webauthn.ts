/** Makes a passkey, and signs with one. The server and auditors check the result in `tracing/approvers/passkeys.py`. */

import type { ApproverKeyInfo, Me } from "../api/types";

/** ES256, Ed25519 and RS256. */
const ALGORITHMS = [-7, -8, -257];

const base64 = (bytes: ArrayBuffer) => btoa(String.fromCharCode(...new Uint8Array(bytes)));
const randomBytes = () => crypto.getRandomValues(new Uint8Array(32));

const descriptorOf = ({ credentialId }: ApproverKeyInfo) => ({
  type: "public-key" as const,
  id: Uint8Array.from(atob(credentialId ?? ""), (character) => character.charCodeAt(0)),
});

/** A passkey works only at the host where it was made. */
export const usableHere = (keys: ApproverKeyInfo[]) => keys.filter(({ site }) => site === location.hostname);

/** Why passkeys cannot be used on this page, if they cannot. */
export function obstacle() {
  if (!isSecureContext || /^[\d.]+$|^\[/.test(location.hostname))
    return `Browsers allow no passkeys at ${location.origin}. Open the dashboard at a name over HTTPS, or at localhost.`;
  return "PublicKeyCredential" in window ? undefined : "This browser has no passkeys.";
}

const EXPLANATIONS: Record<string, string> = {
  NotAllowedError: "The passkey was not used: its prompt was closed, or it was not unlocked.",
  InvalidStateError: "This device has a passkey of yours already.",
};

const explained = (asking: Promise<Credential | null>) =>
  asking.catch((error: Error) => {
    throw new Error(EXPLANATIONS[error.name] ?? error.message);
  }) as Promise<PublicKeyCredential>;

/** Gives what enrols the new passkey. Nothing checks its maker's attestation, so the challenge is only a filler. */
export async function createPasskey({ tenant, userId }: Me, enrolled: ApproverKeyInfo[]) {
  const name = `${userId} (${tenant})`;
  const made = await explained(
    navigator.credentials.create({
      publicKey: {
        rp: { name: "sealflow" },
        user: { id: randomBytes(), name, displayName: name },
        challenge: randomBytes(),
        pubKeyCredParams: ALGORITHMS.map((alg) => ({ type: "public-key", alg })),
        authenticatorSelection: { residentKey: "preferred", userVerification: "required" },
        excludeCredentials: usableHere(enrolled).map(descriptorOf),
      },
    }),
  );
  const publicKey = (made.response as AuthenticatorAttestationResponse).getPublicKey();
  if (!publicKey) throw new Error("This browser cannot read the passkey's public key.");
  return { publicKey: `passkey ${base64(publicKey)}`, credentialId: base64(made.rawId), site: location.hostname };
}

/** Gives the `signature` of a vote, by whichever of these passkeys the user unlocks. */
export async function sign(statement: string, passkeys: ApproverKeyInfo[]) {
  const challenge = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(statement));
  const used = await explained(
    navigator.credentials.get({
      publicKey: { challenge, allowCredentials: passkeys.map(descriptorOf), userVerification: "required" },
    }),
  );
  const { signature, authenticatorData, clientDataJSON } = used.response as AuthenticatorAssertionResponse;
  return {
    key: passkeys.find(({ credentialId }) => credentialId === base64(used.rawId))?.publicKey,
    value: base64(signature),
    authenticatorData: base64(authenticatorData),
    clientData: base64(clientDataJSON),
  };
}
