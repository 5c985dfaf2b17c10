// Explains one reject: why it was rejected, its bytes, and the operator's next step.

import type { Reject } from "../api/types";
import { decodeBase64Text, escapeInvisible, formatSentence } from "../lib/text";
import { ALL_ACCOUNTS, permissions } from "../state/token";
import { ACTIVITY_VIEW } from "../state/view";
import { UntrustedText } from "./controls";
import { ViewLink } from "./links";

const MAX_PREVIEW_BASE64_LENGTH = 8192;
/** The reasons of records whose account and ID an earlier record already has. */
const COPY_REASONS = ["id_conflict", "purged"];

export function RejectDetail({ reject }: { reject: Reject }) {
  const { account, id, reason, detail, bytes_base64, position } = reject;
  const preview = decodeBase64Text(bytes_base64?.slice(0, MAX_PREVIEW_BASE64_LENGTH) ?? "");
  return (
    <div class="reject-detail">
      {detail && (
        <p>
          <UntrustedText>{formatSentence(detail)}</UntrustedText>
        </p>
      )}
      {account && id && COPY_REASONS.includes(reason) && permissions.value?.canRead && (
        <ViewLink to={{ ...ACTIVITY_VIEW, account, selectedEntryKey: id }}>
          Open the entry that was kept
        </ViewLink>
      )}
      {bytes_base64 === null ? (
        <p class="muted">Its bytes have been erased, so there is nothing to retry.</p>
      ) : (
        <>
          <NextStep reject={reject} />
          <details>
            <summary>Record</summary>
            <pre>{escapeInvisible(preview)}</pre>
            {bytes_base64.length > MAX_PREVIEW_BASE64_LENGTH && (
              <p class="hint">
                This preview is truncated. To print the whole record:{" "}
                <RejectCommand args={["show", position]} />
              </p>
            )}
          </details>
        </>
      )}
    </div>
  );
}

function NextStep({ reject: { reason, position } }: { reject: Reject }) {
  if (reason === "empty") return <p class="muted">There is nothing to retry. Correct the producer.</p>;
  if (reason === "id_conflict" || reason === "id_ahead") {
    return (
      <p class="muted">
        To store it under a new ID: <RejectCommand args={["retry", position, "--new-id"]} />
      </p>
    );
  }
  if (reason === "no_append_time") {
    return (
      <p class="muted">
        Once the topic has LogAppendTime, publish it again: <RejectCommand args={["retry", position]} />
      </p>
    );
  }
  return (
    <p class="muted">
      Save the record: <RejectCommand args={["show", position, "--raw"]} outputFile="record.json" />
      Correct the file, then publish it: <RejectCommand args={["retry", position, "record.json"]} />
    </p>
  );
}

/** Renders an `annal rejected` command. With a token for one account, the command needs `--account`. */
function RejectCommand({ args, outputFile }: { args: string[]; outputFile?: string }) {
  const tokenAccount = permissions.value?.account ?? ALL_ACCOUNTS;
  const accountArgs = tokenAccount === ALL_ACCOUNTS ? [] : [`--account=${tokenAccount}`];
  const command = ["annal", "rejected", ...args, ...accountArgs].map(quoteShellArgument).join(" ");
  return <code class="command">{escapeInvisible(outputFile ? `${command} > ${outputFile}` : command)}</code>;
}

function quoteShellArgument(argument: string): string {
  return /^[\w.:=/@-]+$/.test(argument) ? argument : `'${argument.replaceAll("'", "'\\''")}'`;
}
