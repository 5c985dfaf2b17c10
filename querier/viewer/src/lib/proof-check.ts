// Checks an entry's inclusion proof in the browser, so that the result does not depend on a claim of the server.

import type { Entry, InclusionProof } from "../api/types";
import {
  areBytesEqual,
  type BlindingKind,
  type Bytes,
  computeHeaderDigest,
  computeRoot,
  decodeBase64,
  encodeUtf8,
  hashFields,
  isBlindingKind,
} from "./proof-hashing";

/** The fields that a stack appends to an entry's JSON. */
const SERVED_FIELDS_PATTERN =
  /,"created_at":"[^"\\]*","received_at":"[^"\\]*","position":"[^"\\]*"(,"redacted":true)?\}$/;
const LEAF_BYTES = 65;
const LEAF_VERSION = 1;
const KEY_ID_BYTES = 4;
const ED25519_KEY_TYPE = 1;

export type ProofResult =
  { isValid: true; signerName: string; blindingKind: BlindingKind } | { isValid: false; reason: string };

/** Checks that `proof` proves `entryJson`, which is an entry exactly as it was served. */
export async function checkProof(entryJson: string, proof: InclusionProof): Promise<ProofResult> {
  const reportFailure = (reason: string): ProofResult => ({ isValid: false, reason });
  const entry: Entry = JSON.parse(entryJson);
  const [blindingKind, blindingBase64 = ""] = proof.blinding.split(":");
  // Otherwise a server could leave an altered entry's content unproved without showing a redaction.
  if (!isBlindingKind(blindingKind) || (blindingKind !== "salt" && !entry.redacted)) {
    return reportFailure("The proof omits content that is not marked as redacted.");
  }
  const [topic, partition, offset] = entry.position?.split(":") ?? [];
  const leafBytes = decodeBase64(proof.leaf);
  const contentJson = entryJson.replace(SERVED_FIELDS_PATTERN, "}");
  const headerDigest = await computeHeaderDigest(
    entry,
    contentJson,
    blindingKind,
    decodeBase64(blindingBase64),
  );
  const leafIntegers = [Number(offset), Date.parse(entry.received_at ?? ""), Date.parse(entry.created_at)];
  if (!isMatchingLeaf(leafBytes, leafIntegers, headerDigest)) {
    return reportFailure("The entry differs from the one that was signed.");
  }

  const [origin, treeSize = "0", rootBase64 = ""] = proof.checkpoint.split("\n");
  const siblingHashes = proof.hashes.map(decodeBase64);
  const root = await computeRoot(leafBytes, BigInt(proof.index), BigInt(treeSize), siblingHashes);
  const isExpectedTree = decodeURIComponent(origin ?? "") === `annal/${entry.account}/${topic}/${partition}`;
  if (!isExpectedTree || !root || !areBytesEqual(root, decodeBase64(rootBase64))) {
    return reportFailure("The signed tree does not include the entry.");
  }
  const signerName = await findSigner(proof.checkpoint, proof.key);
  return signerName
    ? { isValid: true, signerName, blindingKind }
    : reportFailure("The signature is invalid.");
}

/** `expectedIntegers` are the offset, the append time and the creation time. */
function isMatchingLeaf(leafBytes: Bytes, expectedIntegers: number[], headerDigest: Bytes): boolean {
  if (leafBytes.length !== LEAF_BYTES || leafBytes[0] !== LEAF_VERSION) return false;
  const integerView = new DataView(leafBytes.buffer, 1);
  return (
    expectedIntegers.every((integer, index) => Number(integerView.getBigInt64(8 * index)) === integer) &&
    areBytesEqual(leafBytes.slice(-headerDigest.length), headerDigest)
  );
}

/** Returns the name in `verifierKey` if that key has signed `note`, which is a C2SP signed note. */
async function findSigner(note: string, verifierKey: string): Promise<string | null> {
  const [, keyName = "", keyBase64 = ""] = /^([^+]+)\+[^+]+\+(.+)$/.exec(verifierKey) ?? [];
  const typedKey = decodeBase64(keyBase64);
  if (typedKey[0] !== ED25519_KEY_TYPE) return null;
  const keyId = (await hashFields(encodeUtf8(`${keyName}\n`), typedKey)).slice(0, KEY_ID_BYTES);
  const publicKey = await crypto.subtle.importKey("raw", typedKey.slice(1), "Ed25519", false, ["verify"]);
  const textLength = note.lastIndexOf("\n\n") + 1;
  const signedText = encodeUtf8(note.slice(0, textLength));
  for (const signatureLine of note.slice(textLength).trim().split("\n")) {
    const [, signerName, signatureBase64 = ""] = signatureLine.split(" ");
    const signatureBytes = decodeBase64(signatureBase64);
    if (signerName === keyName && areBytesEqual(signatureBytes.slice(0, KEY_ID_BYTES), keyId)) {
      const isValid = await crypto.subtle.verify(
        "Ed25519",
        publicKey,
        signatureBytes.slice(KEY_ID_BYTES),
        signedText,
      );
      return isValid ? keyName : null;
    }
  }
  return null;
}
