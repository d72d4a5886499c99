/** The keys that the user trusts, and the check of a signature, directly or through a worker's certificate. */

import { fromHex, InvalidTrace, isObject, sha256, toHex, utf8 } from "./bytes";

const RAW_KEY = /^([0-9a-f]{64}|04[0-9a-f]{128})$/;
/** What precedes an Ed25519 or a P-256 key in the DER that PEM holds. */
const DER_START = /^(302a300506032b6570032100|3059301306072a8648ce3d020106082a8648ce3d030107034200)/;
const PEM = /-----BEGIN PUBLIC KEY-----([^-]*)-----END PUBLIC KEY-----/g;
const TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/;
export const hexOf = (bytes: number) => new RegExp(`^[0-9a-f]{${2 * bytes}}$`);
const CERTIFICATE = {
  key: hexOf(32),
  notBefore: TIME,
  notAfter: TIME,
  signature: hexOf(64),
  secretId: hexOf(8),
  mac: hexOf(32),
};
export const CERTIFICATE_FIELDS = Object.keys(CERTIFICATE) as (keyof typeof CERTIFICATE)[];
export type Certificate = Record<keyof typeof CERTIFICATE, string>;

/** What seals and checkpoints have in common. */
export interface Signed {
  keyId: string;
  signedAt: string;
  ed25519: string;
  certificate?: Certificate;
}

export const fits = (value: unknown, forms: Record<string, RegExp>) =>
  isObject(value) &&
  Object.entries(forms).every(([name, form]) => typeof value[name] === "string" && form.test(value[name]));

export const isCertificate = (value: unknown) =>
  fits(value, CERTIFICATE) && Object.keys(value ?? {}).length === CERTIFICATE_FIELDS.length;

/** Keys in hex, from hex, PEM or a server's JSON. Undefined if the text is none of those. */
export function readKeys(text: string) {
  try {
    const blocks = [...text.matchAll(PEM)].map(([, body]) => Uint8Array.from(atob(body ?? ""), (c) => c.charCodeAt(0)));
    let words = text.trim().split(/\s+/);
    if (text.trim().startsWith("{")) words = JSON.parse(text).keys.map((key: { publicKey: string }) => key.publicKey);
    else if (blocks.length) words = blocks.map((der) => toHex(der).replace(DER_START, ""));
    const keys = words.map((word) => word.toLowerCase());
    return keys.length && keys.every((key) => RAW_KEY.test(key)) ? keys : undefined;
  } catch {
    return undefined;
  }
}

async function verifies(key: string, signature: string, lines: unknown[]) {
  const algorithm = key.length === 64 ? { name: "Ed25519" } : { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
  const imported = await crypto.subtle.importKey("raw", fromHex(key), algorithm, false, ["verify"]);
  return crypto.subtle.verify(algorithm, imported, fromHex(signature), utf8(`${lines.join("\n")}\n`));
}

/** `fields` precede the certificate's values in what was signed, and `last` follows them. Gives the trusted key. */
export async function checkSignature(
  subject: string,
  signed: Signed,
  keys: string[],
  fields: unknown[],
  last?: string,
) {
  if (!crypto.subtle) throw new Error("Browsers offer WebCrypto only over HTTPS, or on localhost.");
  const { keyId, signedAt, certificate } = signed;
  const ids = await Promise.all(keys.map(async (key) => toHex(await sha256(fromHex(key))).slice(0, 16)));
  const trusted = keys[ids.indexOf(keyId)];
  if (!trusted) {
    throw new InvalidTrace("key", `The ${subject} was signed with the key ${keyId}, which is not one that you trust.`);
  }
  if (certificate) {
    const { key, notBefore, notAfter, signature } = certificate;
    if (!(await verifies(trusted, signature, ["sealflow-worker-key/1", keyId, key, notBefore, notAfter]))) {
      throw new InvalidTrace(
        "certificate",
        `The key that signed the ${subject} was not certified by the root ${keyId}.`,
      );
    }
    if (!(TIME.test(signedAt) && notBefore <= signedAt && signedAt <= notAfter)) {
      const cause = `The ${subject} is dated ${signedAt}, and its key was valid from ${notBefore} to ${notAfter}.`;
      throw new InvalidTrace("certificate", cause);
    }
  }
  const certified = certificate ? CERTIFICATE_FIELDS.map((name) => certificate[name]) : [];
  if (await verifies(certificate?.key ?? trusted, signed.ed25519, [...fields, ...certified, ...(last ? [last] : [])])) {
    return trusted;
  }
  throw new InvalidTrace("signature", `The ${subject}'s signature does not match its fields.`);
}
