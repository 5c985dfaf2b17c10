// Account selection for a token that covers all accounts.

import { Building, History, Layers } from "lucide-preact";
import { useState } from "preact/hooks";
import { fetchJsonOnce } from "../api/client";
import type { AccountPage } from "../api/types";
import { formatSentence } from "../lib/text";
import { addRecentAccount, recentAccounts } from "../state/recent-accounts";
import { ALL_ACCOUNTS, type Permissions } from "../state/token";
import { ACTIVITY_VIEW, navigateTo, view } from "../state/view";
import { LocalForm, NON_BLANK_INPUT_ATTRIBUTES, UntrustedText } from "./controls";
import { useDebouncedFetch, useDocumentTitle } from "./hooks";
import { StatusMessage } from "./placeholders";
import { useTokenCheck } from "./token-check";

const ACCOUNT_PAGE_SIZE = 50;

type SelectAccount = (account: string) => void;

/** An input for an account's name, and the accounts that start with its text. Selecting one opens its activity. */
export function AccountForm({ onSelect }: { onSelect?: () => void }) {
  const [prefix, setPrefix] = useState("");
  const selectAccount: SelectAccount = (account) => {
    if (account !== ALL_ACCOUNTS) addRecentAccount(account);
    onSelect?.();
    const { adminPage } = view.value;
    // The stack page does not depend on the account.
    navigateTo({ ...ACTIVITY_VIEW, account, adminPage: adminPage === "stack" ? null : adminPage });
  };
  const matchingRecentAccounts = recentAccounts.value.filter((account) => account.startsWith(prefix));
  return (
    <>
      <LocalForm class="inline-form" onSubmit={(getField) => selectAccount(getField("account").trim())}>
        <input
          name="account"
          aria-label="Account"
          placeholder="Account name"
          autocapitalize="none"
          autocomplete="off"
          onInput={({ currentTarget }) => setPrefix(currentTarget.value.trim())}
          {...NON_BLANK_INPUT_ATTRIBUTES}
        />
        <button type="submit" class="button primary">
          Open
        </button>
      </LocalForm>
      <ul class="option-list account-list" aria-label="Accounts">
        <AccountOption account={ALL_ACCOUNTS} Icon={Layers} onSelect={selectAccount} />
        {matchingRecentAccounts.map((account) => (
          <AccountOption key={account} account={account} Icon={History} onSelect={selectAccount} />
        ))}
        <AccountPageOptions key={prefix} prefix={prefix} onSelect={selectAccount} />
      </ul>
    </>
  );
}

interface AccountPageOptionsProps {
  prefix: string;
  cursor?: string;
  onSelect: SelectAccount;
}

/** One page of the server's account list without the recent accounts, followed on request by the next page. */
function AccountPageOptions({ prefix, cursor, onSelect }: AccountPageOptionsProps) {
  const [showsNextPage, setShowsNextPage] = useState(false);
  const params = new URLSearchParams({ limit: String(ACCOUNT_PAGE_SIZE) });
  if (prefix) params.set("prefix", prefix);
  if (cursor) params.set("cursor", cursor);
  const { value: page, error } = useDebouncedFetch(`v1/accounts?${params}`, fetchJsonOnce<AccountPage>);
  if (error) {
    return (
      <li class="hint">
        The accounts cannot be listed. <UntrustedText>{formatSentence(error.message)}</UntrustedText>
      </li>
    );
  }
  if (!page) return <li class="hint">Loading…</li>;
  if (page.accounts.length === 0 && !cursor && !page.next_cursor)
    return <li class="hint">No account found.</li>;
  const otherAccounts = page.accounts.filter(({ name }) => !recentAccounts.value.includes(name));
  return (
    <>
      {otherAccounts.map(({ name }) => (
        <AccountOption key={name} account={name} Icon={Building} onSelect={onSelect} />
      ))}
      {page.next_cursor && showsNextPage && (
        <AccountPageOptions prefix={prefix} cursor={page.next_cursor} onSelect={onSelect} />
      )}
      {page.next_cursor && !showsNextPage && (
        <li>
          <button type="button" onClick={() => setShowsNextPage(true)}>
            More accounts…
          </button>
        </li>
      )}
    </>
  );
}

interface AccountOptionProps {
  account: string;
  Icon: typeof Building;
  onSelect: SelectAccount;
}

function AccountOption({ account, Icon, onSelect }: AccountOptionProps) {
  return (
    <li>
      <button type="button" onClick={() => onSelect(account)}>
        <Icon />
        <AccountName account={account} />
      </button>
    </li>
  );
}

export function AccountName({ account }: { account: string }) {
  return <UntrustedText>{account === ALL_ACCOUNTS ? "All accounts" : account}</UntrustedText>;
}

export function AccountPickerPage({ permissions }: { permissions: Permissions }) {
  useTokenCheck(permissions);
  useDocumentTitle("Choose an account");
  return (
    <StatusMessage isFullPage kind="selection" title="Choose an account">
      <p>Select an account, or type the start of its name.</p>
      <AccountForm />
    </StatusMessage>
  );
}
