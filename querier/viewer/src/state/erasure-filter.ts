// Applies redactions and floors on the client, to entries that were fetched before the erasure.

import type { Entry, NoticeDetails } from "../api/types";
import { getEntryKey } from "./entry-key";
import { ALL_ACCOUNTS } from "./token";

/** Older redacted keys are evicted: only responses that were in flight when a notice arrived need them. */
const MAX_REDACTED_KEYS = 100_000;

/** The notices that can reveal hidden entries, or apply erasures whose own notices the page may never have seen. */
export const RELOADING_NOTICE_TYPES = [
  "annal.floor_cancellation",
  "annal.hold",
  "annal.hold_release",
  "annal.retention_rule",
];
export const NOTICE_TYPES = [
  "annal.redaction",
  "annal.value_redaction",
  "annal.floor",
  ...RELOADING_NOTICE_TYPES,
];

/** Records the erasure notices that the page has received, and applies them to entries. */
export class ErasureFilter {
  readonly #redactedKeys = new Set<string>();
  /** The floor of `ALL_ACCOUNTS` applies to every account. */
  readonly #floorMillisByAccount = new Map<string, number>();

  /** Records the floor or the redaction in `notice`. Returns the keys of the entries that it redacts. */
  addNotice(notice: Entry): string[] {
    const { ids = [], targets = [], before } = (notice.details ?? {}) as NoticeDetails;
    const { account } = notice;
    if (before)
      this.#floorMillisByAccount.set(account, Math.max(this.#getFloorMillis(account), Date.parse(before)));
    const targetIds = targets.flatMap((target) => target.id ?? []);
    const entryKeys = [...ids, ...targetIds].map((id) => getEntryKey({ id, account }));
    for (const entryKey of entryKeys) this.#redactedKeys.add(entryKey);
    for (const oldestKey of this.#redactedKeys) {
      if (this.#redactedKeys.size <= MAX_REDACTED_KEYS) break;
      this.#redactedKeys.delete(oldestKey);
    }
    return entryKeys;
  }

  /** Forgets the redaction of `entry` if a stack that has applied it serves `entry` whole: a hold has deferred it. */
  forgetDeferredRedaction(entry: Entry): void {
    if (!entry.redacted) this.#redactedKeys.delete(getEntryKey(entry));
  }

  /** Returns undefined if `entry` is below the floor, a copy if it is redacted, and otherwise `entry` itself. */
  filterEntry(entry: Entry): Entry | undefined {
    const isBelowFloor = Date.parse(entry.created_at) < this.#getFloorMillis(entry.account);
    if (isBelowFloor && !entry.type.startsWith("annal.")) return undefined;
    if (this.#redactedKeys.has(getEntryKey(entry)) && !entry.redacted) return redactEntry(entry);
    return entry;
  }

  #getFloorMillis(account: string): number {
    const accountFloorMillis = this.#floorMillisByAccount.get(account) ?? 0;
    return Math.max(accountFloorMillis, this.#floorMillisByAccount.get(ALL_ACCOUNTS) ?? 0);
  }
}

/** Returns only the fields that every redaction preserves. A refetch restores any others that remain. */
export function redactEntry({ id, account, type, created_at }: Entry): Entry {
  return { id, account, type, created_at, redacted: true };
}
