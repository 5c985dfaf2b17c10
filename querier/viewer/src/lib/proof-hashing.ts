// The hashes of a proof, as docs/proofs.md specifies them.

import type { Entry, Reference } from "../api/types";

export type Bytes = Uint8Array<ArrayBuffer>;

/** The kinds of blinding value that a served entry can have, from the one that proves most. */
const BLINDING_KINDS = ["salt", "content_digest", "reference_digest"] as const;
export type BlindingKind = (typeof BLINDING_KINDS)[number];

const LEAF_PREFIX = 0x00;
const NODE_PREFIX = 0x01;
/** The prefix of the content digest. The reference digest and the header digest have the next two values. */
const CONTENT_PREFIX = 0x10;

export const encodeUtf8 = (text: string): Bytes => new TextEncoder().encode(text);
export const decodeBase64 = (base64Text: string): Bytes =>
  Uint8Array.from(atob(base64Text), (character) => character.charCodeAt(0));

export function areBytesEqual(leftBytes: Bytes, rightBytes: Bytes): boolean {
  return (
    leftBytes.length === rightBytes.length && leftBytes.every((byte, index) => byte === rightBytes[index])
  );
}

/** Returns the SHA-256 digest of the concatenation of `fields`. */
export async function hashFields(...fields: Bytes[]): Promise<Bytes> {
  return new Uint8Array(await crypto.subtle.digest("SHA-256", await new Blob(fields).arrayBuffer()));
}

/** Returns the JSON of `entry` after a redaction, and after a redaction of all fields. */
function formatRedactedForms(entry: Entry): [referenceJson: string, headerJson: string] {
  const removeName = (reference?: Reference) => reference && { type: reference.type, id: reference.id };
  const header = { id: entry.id, account: entry.account, type: entry.type };
  const references = {
    subject: removeName(entry.subject),
    actor: removeName(entry.actor),
    impersonator: removeName(entry.impersonator),
    related: entry.related?.map(removeName),
    outcome: entry.outcome,
    correlation_id: entry.correlation_id,
    source: entry.source,
    source_id: entry.source_id,
  };
  return [JSON.stringify({ ...header, ...references }), JSON.stringify(header)];
}

export function isBlindingKind(kind: string | undefined): kind is BlindingKind {
  return BLINDING_KINDS.some((knownKind) => knownKind === kind);
}

/** Returns the header digest. `contentJson` is the served JSON of `entry`, without the fields that a stack adds. */
export async function computeHeaderDigest(
  entry: Entry,
  contentJson: string,
  blindingKind: BlindingKind,
  blindingValue: Bytes,
): Promise<Bytes> {
  let digest = blindingValue;
  for (const [level, json] of [contentJson, ...formatRedactedForms(entry)].entries()) {
    if (level >= BLINDING_KINDS.indexOf(blindingKind)) {
      digest = await hashFields(Uint8Array.of(CONTENT_PREFIX + level), digest, encodeUtf8(json));
    }
  }
  return digest;
}

/** Returns the root that an RFC 9162 inclusion proof yields, or null if the proof does not fit `treeSize`. */
export async function computeRoot(
  leafBytes: Bytes,
  leafIndex: bigint,
  treeSize: bigint,
  siblingHashes: Bytes[],
): Promise<Bytes | null> {
  if (leafIndex < 0n || leafIndex >= treeSize) return null;
  const remainingHashes = [...siblingHashes];
  let nodeHash = await hashFields(Uint8Array.of(LEAF_PREFIX), leafBytes);
  let nodeIndex = leafIndex;
  for (let lastIndex = treeSize - 1n; lastIndex > 0n; lastIndex >>= 1n) {
    const isRightChild = nodeIndex % 2n === 1n;
    // The last node of a level has no sibling unless it is a right child.
    if (isRightChild || nodeIndex < lastIndex) {
      const siblingHash = remainingHashes.shift();
      if (!siblingHash) return null;
      const children = isRightChild ? [siblingHash, nodeHash] : [nodeHash, siblingHash];
      nodeHash = await hashFields(Uint8Array.of(NODE_PREFIX), ...children);
    }
    nodeIndex >>= 1n;
  }
  return remainingHashes.length === 0 ? nodeHash : null;
}
