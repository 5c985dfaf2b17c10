// Keys and display names of references. A key has the form `type:id`, as in the API's filters.

import type { Entry, Reference } from "../api/types";
import { getEntryKey } from "../state/entry-key";

/** A reference's name, and the key of the entry that it was read from. */
interface ReferenceName {
  name: string;
  entryKey: string;
}

/** Returns the reference's name, or its ID if the name is missing or blank. */
export function getDisplayName({ name, id }: Reference): string {
  return name?.trim() || id;
}

/** Returns `type:id`, with `%` and `:` in the type percent-encoded so that the first `:` is the separator. */
export function formatReferenceKey({ type, id }: Reference): string {
  const escapedType = type.replaceAll("%", "%25").replaceAll(":", "%3A");
  return `${escapedType}:${id}`;
}

export function parseReferenceKey(referenceKey: string): Reference {
  const [escapedType = "", ...idParts] = referenceKey.split(":");
  return { type: escapedType.replace(/%(25|3A)/gi, decodeURIComponent), id: idParts.join(":") };
}

/** Returns the name of `referenceKey`, from the newest of `entries` that has a non-blank name for it. */
export function findLatestName(entries: Entry[], referenceKey: string): ReferenceName | undefined {
  const { type, id } = parseReferenceKey(referenceKey);
  const isNamedMatch = (reference?: Reference) =>
    reference?.name?.trim() && reference.id === id && reference.type === type;
  let latestName: ReferenceName | undefined;
  for (const entry of entries) {
    if (latestName && getEntryKey(entry) < latestName.entryKey) continue;
    const references = [entry.subject, entry.actor, entry.impersonator, ...(entry.related ?? [])];
    const name = references.find(isNamedMatch)?.name;
    if (name) latestName = { name, entryKey: getEntryKey(entry) };
  }
  return latestName;
}
