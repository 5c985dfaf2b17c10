// The form for entering a token, which also explains why the previous token was rejected.

import { signIn } from "../state/session";
import { isTokenRejected, permissions, token } from "../state/token";
import { LocalForm } from "./controls";
import { useDocumentTitle } from "./hooks";
import { StatusMessage } from "./placeholders";

/** The server's clock determines expiry, and the browser's clock may be behind it. */
const CLOCK_SKEW_MILLIS = 5000;

export function SignInPage() {
  const [title, explanation] = getSignInMessage();
  useDocumentTitle(title);
  return (
    <StatusMessage isFullPage kind="unauthorized" title={title}>
      <p role={isTokenRejected.value ? "alert" : undefined}>{explanation}</p>
      <LocalForm
        key={token.value}
        class="inline-form"
        onSubmit={(getField) => signIn(getField("token").trim())}
      >
        <input
          name="token"
          type="password"
          aria-label="Token"
          placeholder="Token"
          autocomplete="off"
          required
        />
        <button type="submit" class="button primary">
          Sign in
        </button>
      </LocalForm>
      <p class="hint">
        Annal's operator can create one with <code>annal token</code>. For <code>annal dev</code>, there is
        one in <code>.annal/token</code>.
      </p>
    </StatusMessage>
  );
}

function getSignInMessage(): [title: string, explanation: string] {
  if (!isTokenRejected.value) {
    return ["Sign in", "Paste a token to read the log. It is kept until you close the tab."];
  }
  if (!permissions.value) {
    return ["That is not a token", "A token has three parts, separated by dots. Paste all of it."];
  }
  if (permissions.value.expiresAtMillis < Date.now() + CLOCK_SKEW_MILLIS) {
    return ["Your token has expired", "Paste a new token to return to the same view."];
  }
  return [
    "Your token was refused",
    "It has been revoked, or this server does not trust its key. Paste another.",
  ];
}
