// The application bar: the account, page navigation, the theme and sign-out. An embedded viewer has none.

import { ChevronsUpDown, LogOut, Monitor, Moon, Sun } from "lucide-preact";
import { signOut } from "../state/session";
import { theme } from "../state/theme";
import { ALL_ACCOUNTS, type Permissions, token } from "../state/token";
import { ACTIVITY_VIEW, type AdminPage, view } from "../state/view";
import { AccountForm, AccountName } from "./account-picker";
import { PopoverMenu } from "./controls";
import { ViewLink } from "./links";

const THEME_OPTIONS = {
  auto: { Icon: Monitor, label: "as the system", nextTheme: "light" },
  light: { Icon: Sun, label: "light", nextTheme: "dark" },
  dark: { Icon: Moon, label: "dark", nextTheme: "auto" },
} as const;

const PAGE_LINKS: [label: string, adminPage: AdminPage | null][] = [
  ["Activity", null],
  ["Retention", "retention"],
  ["Access log", "access-log"],
  ["Destinations", "destinations"],
  ["Stack", "stack"],
];

export function TopBar({ permissions }: { permissions: Permissions | null }) {
  const { adminPage } = view.value;
  const coversAllAccounts = permissions?.account === ALL_ACCOUNTS;
  // The URL may name an account that the token cannot read.
  const account = coversAllAccounts ? view.value.account : permissions?.account;
  // With a token for all accounts, the stack page is not about the selected account.
  const showsAccount = !coversAllAccounts || (permissions.canRead && adminPage !== "stack");
  const themeOption = THEME_OPTIONS[theme.value];
  const cycleTheme = () => {
    theme.value = themeOption.nextTheme;
  };
  return (
    <header class="top-bar">
      <span class="brand">
        <img src="ui/icon.svg" alt="" width="24" height="24" />
        <span>Annal</span>
      </span>
      {account && showsAccount && <CurrentAccount account={account} canSwitch={coversAllAccounts} />}
      {permissions?.isAdmin && permissions.canRead && (
        <nav aria-label="Pages">
          {PAGE_LINKS.map(([label, linkedPage]) => (
            <ViewLink
              key={label}
              to={{ ...ACTIVITY_VIEW, account, adminPage: linkedPage }}
              aria-current={linkedPage === adminPage ? "page" : undefined}
            >
              {label}
            </ViewLink>
          ))}
        </nav>
      )}
      <span class="flex-fill" />
      <button
        type="button"
        class="button icon borderless"
        title={`Theme: ${themeOption.label}`}
        onClick={cycleTheme}
      >
        <themeOption.Icon />
      </button>
      {token.value !== null && (
        <button type="button" class="button icon borderless" title="Sign out" onClick={signOut}>
          <LogOut />
        </button>
      )}
    </header>
  );
}

function CurrentAccount({ account, canSwitch }: { account: string; canSwitch: boolean }) {
  const accountLabel = (
    <>
      <span class="visually-hidden">Account: </span>
      <AccountName account={account} />
      {canSwitch && <ChevronsUpDown />}
    </>
  );
  if (!canSwitch) return <span class="account">{accountLabel}</span>;
  return (
    <PopoverMenu buttonContent={accountLabel} label="Choose an account" class="account borderless">
      {(closeMenu) => <AccountForm onSelect={closeMenu} />}
    </PopoverMenu>
  );
}
