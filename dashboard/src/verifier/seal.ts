/** The last line of a trace. */

import { InvalidTrace, parseObject } from "./bytes";
import { CERTIFICATE_FIELDS, checkSignature, fits, hexOf, isCertificate, type Signed } from "./keys";

// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what a name may not have.
export const NAME = /^[^\x00-\x1f\x7f]*$/;
const SIGNED = [
  "format",
  "tenantId",
  "executionId",
  "eventCount",
  "contentHash",
  "state",
  "signedAt",
  "algorithm",
  "keyId",
] as const;
const FORMS = {
  format: /^sealflow-trace\/[12]$/,
  tenantId: NAME,
  executionId: NAME,
  contentHash: hexOf(32),
  state: /^(final|open)$/,
  signedAt: /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|\+00:00)$/,
  algorithm: /^hmac-sha256$/,
  keyId: hexOf(8),
  signature: hexOf(32),
  ed25519: hexOf(64),
};

export type Seal = Record<keyof typeof FORMS, string> & Signed & { eventCount: number };

export function readSeal(line: string) {
  const fields = parseObject(line);
  const seal = fields as unknown as Seal;
  if (fits(fields, FORMS) && Number.isSafeInteger(seal.eventCount) && seal.eventCount > 0) {
    const { certificate } = seal;
    const plain = JSON.stringify(seal, ["type", ...SIGNED, "signature", "ed25519"]);
    const certified = `${plain.slice(0, -1)},"certificate":${JSON.stringify(certificate, CERTIFICATE_FIELDS)}}`;
    const isExact = seal.format.endsWith("1") ? line === plain : isCertificate(certificate) && line === certified;
    if (isExact && !/\\u/.test(line.replaceAll("\\\\", ""))) return seal;
  }
  throw new InvalidTrace("seal", "The seal is not in the exact form of sealflow-trace/1 or sealflow-trace/2.");
}

export function checkSeal(seal: Seal, keys: string[]) {
  const fields = SIGNED.map((name) => seal[name]);
  return checkSignature("seal", seal, keys, fields, seal.signature);
}
