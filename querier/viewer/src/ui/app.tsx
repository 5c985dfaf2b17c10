// The root component, which selects a page from the token and the URL.

import { useEffect } from "preact/hooks";
import {
  ALL_ACCOUNTS,
  isAuthenticationFailing,
  isEmbedded,
  isTokenRejected,
  type Permissions,
  permissions,
  token,
} from "../state/token";
import { ACTIVITY_VIEW, view } from "../state/view";
import { AccessLogPage } from "./access-log-page";
import { AccountPickerPage } from "./account-picker";
import { ConnectionBanner } from "./connection-banner";
import { DestinationsPage } from "./destinations-page";
import { useDelayedFlag } from "./hooks";
import { ViewLink } from "./links";
import { LogPage } from "./log-page";
import { LoadingSkeleton, StatusMessage } from "./placeholders";
import { RetentionPage } from "./retention-page";
import { SignInPage } from "./sign-in-page";
import { StackPage } from "./stack-page";
import { useTokenCheck } from "./token-check";
import { TopBar } from "./top-bar";

/** How long an embedded viewer waits for a valid token before it replaces its content with an error. */
const HOST_TOKEN_TIMEOUT_MILLIS = 6000;

export function App() {
  const needsToken = token.value === null || isTokenRejected.value;
  const hasHostTimedOut = useDelayedFlag(
    needsToken || isAuthenticationFailing.value,
    HOST_TOKEN_TIMEOUT_MILLIS,
  );
  const isUnauthenticated = needsToken && (!isEmbedded || hasHostTimedOut);
  const activePermissions = isUnauthenticated ? null : permissions.value;
  useEffect(restoreLostFocus, [view.value, isUnauthenticated, isUnauthenticated && token.value]);

  const renderContent = () => {
    if (activePermissions) {
      // The key remounts the page when the permissions change, which discards what the old token fetched.
      // It excludes `expiresAtMillis`, so that a renewal does not remount the page.
      const permissionsKey = JSON.stringify({ ...activePermissions, expiresAtMillis: 0 });
      return <AuthenticatedPage key={permissionsKey} permissions={activePermissions} />;
    }
    if (!isEmbedded) return <SignInPage />;
    if (!isUnauthenticated) return <LoadingSkeleton />;
    return (
      <StatusMessage
        isFullPage
        kind="unauthorized"
        title={token.value ? "This session has ended" : "Waiting for access"}
      >
        <p>Reload the page to see the log. If that does not help, sign in to this site again.</p>
      </StatusMessage>
    );
  };
  return (
    <>
      {!isEmbedded && <TopBar permissions={activePermissions} />}
      <main>
        {renderContent()}
        <ConnectionBanner />
      </main>
    </>
  );
}

/** Focuses the page's heading if a navigation has removed the focused link, chip or form. */
function restoreLostFocus(): void {
  const isFocusLost = document.activeElement === document.body && document.hasFocus();
  if (isFocusLost && navigator.userActivation.hasBeenActive) {
    document.querySelector("h1")?.focus({ preventScroll: true });
  }
}

interface AccessErrorProps {
  permissions: Permissions;
  title: string;
  remedy: string;
}

/** An embedded viewer omits `title` and `remedy`, because its users do not handle tokens. */
function AccessError({ permissions, title, remedy }: AccessErrorProps) {
  useTokenCheck(permissions);
  const account = permissions.account === ALL_ACCOUNTS ? view.value.account : null;
  return (
    <StatusMessage isFullPage kind="unauthorized" title={isEmbedded ? "This page is not available" : title}>
      <p>{isEmbedded ? "You do not have access to it." : remedy}</p>
      {permissions.canRead && (
        <ViewLink class="button" to={{ ...ACTIVITY_VIEW, account }}>
          {isEmbedded ? "Show the log" : "See what this token can read"}
        </ViewLink>
      )}
    </StatusMessage>
  );
}

/** Renders the page that the URL requests, or an error if `permissions` do not allow that page. */
function AuthenticatedPage({ permissions }: { permissions: Permissions }) {
  const { account, adminPage, timeline } = view.value;
  const coversAllAccounts = permissions.account === ALL_ACCOUNTS;

  const renderAccessError = (title: string, remedy: string) => (
    <AccessError permissions={permissions} title={title} remedy={remedy} />
  );
  if (adminPage === "stack" || (adminPage && !permissions.isAdmin) || !permissions.canRead) {
    if (permissions.isAdmin) return <StackPage account={permissions.account} />;
    const requiredScope = adminPage ? "admin" : "read";
    return renderAccessError(
      "This token cannot see this page",
      `Ask for a token with the scope “${requiredScope}”.`,
    );
  }
  if (account === null) return <AccountPickerPage permissions={permissions} />;
  if (!coversAllAccounts && permissions.account !== account) {
    return renderAccessError("This link is for another account", "Sign in with a token for that account.");
  }
  if (permissions.timeline && permissions.timeline !== timeline) {
    return renderAccessError(
      "This link is for another timeline",
      "Sign in with a token for the whole account.",
    );
  }
  if (adminPage === "retention") return <RetentionPage key={account} account={account} />;
  if (adminPage === "destinations") return <DestinationsPage key={account} account={account} />;
  if (adminPage === "access-log") return <AccessLogPage key={account} account={account} />;
  return <LogPage key={account} account={account} />;
}
