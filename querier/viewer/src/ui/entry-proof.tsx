// The section of the entry panel that shows the result of checking the entry's proof.

import { ShieldAlert, ShieldCheck, ShieldQuestionMark } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { buildAccountUrl, fetchJsonOnce } from "../api/client";
import type { Entry, EntryProof } from "../api/types";
import { checkProof, type ProofResult } from "../lib/proof-check";
import type { BlindingKind } from "../lib/proof-hashing";
import { formatSentence } from "../lib/text";
import { permissions } from "../state/token";
import { CopyButton, UntrustedText } from "./controls";
import { usePolling } from "./hooks";

const PROVED_FIELDS: Record<BlindingKind, string> = {
  salt: "This browser has checked that the entry is unaltered.",
  content_digest:
    "This browser has checked the entry’s times, type, outcome and identifiers. After a redaction, no other field is proved.",
  reference_digest:
    "This browser has checked the entry’s times, ID and type. After this redaction, no other field is proved.",
};
const ALERT_ICONS = { green: ShieldCheck, red: ShieldAlert, grey: ShieldQuestionMark };
const MALFORMED_RESULT: ProofResult = { isValid: false, reason: "The proof is malformed." };

/** `json` is `entry` exactly as it was served. */
export function EntryProofSection({ entry, json }: { entry: Entry; json: string }) {
  // A timeline token gets no proof, because the size of a tree reveals entries outside its timeline.
  if (permissions.value?.timeline) return null;
  return (
    <section aria-label="Proof">
      <div class="section-header">
        <h3>Proof</h3>
      </div>
      {isSecureContext ? (
        <ProofStatus entry={entry} json={json} />
      ) : (
        <ProofAlert color="grey" title="Not checked">
          Browsers provide cryptography only to pages that are served over HTTPS.
        </ProofAlert>
      )}
    </section>
  );
}

function ProofStatus({ entry, json }: { entry: Entry; json: string }) {
  const fetchAndCheckProof = async (abortSignal: AbortSignal) => {
    const url = buildAccountUrl(entry.account, `entries/${encodeURIComponent(entry.id)}/proof`);
    const { inclusion, entry: provedEntry } = await fetchJsonOnce<EntryProof>(url, abortSignal);
    // The panel reloads the entry when it learns of a redaction, which repeats this check.
    if (provedEntry.redacted && !entry.redacted) return { isOutdated: true };
    if (!inclusion) return {};
    return { inclusion, result: await checkProof(json, inclusion).catch(() => MALFORMED_RESULT) };
  };
  // The revision is constant, so the request is repeated only after a failure.
  const { value, error } = usePolling(fetchAndCheckProof, { intervalSeconds: 5, getRevision: () => 0 }, [
    json,
  ]);
  if (error) {
    return (
      <ProofAlert color="grey" title="Not checked">
        <UntrustedText>{formatSentence(error.message)}</UntrustedText>
      </ProofAlert>
    );
  }
  if (!value) return <p class="muted">Checking…</p>;
  const { inclusion, result, isOutdated } = value;
  if (!result) {
    return (
      <ProofAlert color="grey" title={isOutdated ? "Not checked" : "Not covered"}>
        {isOutdated
          ? "The entry has just been redacted."
          : "The entry was stored before proofs were started."}
      </ProofAlert>
    );
  }
  if (!result.isValid) {
    return (
      <ProofAlert color="red" title="Verification failed">
        {result.reason}
      </ProofAlert>
    );
  }
  return (
    <>
      <ProofAlert color="green" title={`Signed by ${result.signerName}`}>
        {PROVED_FIELDS[result.blindingKind]} The server supplied this key, so compare it with one that you
        trust.
      </ProofAlert>
      <p class="copyable-id">
        <code>
          <UntrustedText>{inclusion.key}</UntrustedText>
        </code>
        <CopyButton text={inclusion.key} label="Copy key" />
      </p>
    </>
  );
}

interface ProofAlertProps {
  color: keyof typeof ALERT_ICONS;
  title: string;
  children: ComponentChildren;
}

function ProofAlert({ color, title, children }: ProofAlertProps) {
  const Icon = ALERT_ICONS[color];
  return (
    <p class={`alert ${color}`}>
      <Icon />
      <span>
        <strong>
          <UntrustedText>{title}</UntrustedText>.
        </strong>{" "}
        {children}
      </span>
    </p>
  );
}
