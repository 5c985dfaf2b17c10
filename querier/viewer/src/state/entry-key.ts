// Entry keys, which identify an entry within the current view. An ID is unique only within its account.

import type { Entry } from "../api/types";
import { isAllAccountsView } from "./view";

type EntryIdentity = Pick<Entry, "id" | "account">;

/** Returns `ID:ACCOUNT` in the view of all accounts, and otherwise the ID. Keys sort in ID order. */
export function getEntryKey({ id, account }: EntryIdentity): string {
  return isAllAccountsView.peek() ? `${id}:${account}` : id;
}

/** The inverse of `getEntryKey`. `viewAccount` is the account of a key that names none. */
export function parseEntryKey(entryKey: string, viewAccount: string): EntryIdentity {
  const [id = "", ...accountParts] = entryKey.split(":");
  const hasAccount = isAllAccountsView.peek() && accountParts.length > 0;
  return { id, account: hasAccount ? accountParts.join(":") : viewAccount };
}
