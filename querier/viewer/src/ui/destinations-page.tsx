// The page on which an admin manages the destinations to which an account's entries are streamed.

import { useRef, useState } from "preact/hooks";
import { toApiError } from "../api/client";
import { type ChangeResponse, changeDestination, listDestinations } from "../api/destinations";
import { formatSentence } from "../lib/text";
import { ALL_ACCOUNTS } from "../state/token";
import { CopyButton, UntrustedText } from "./controls";
import { DestinationCard, type RunChange } from "./destination-card";
import { CreateForm } from "./destination-forms";
import { useDocumentTitle, usePolling } from "./hooks";
import { LoadingSkeleton } from "./placeholders";

const REFRESH_INTERVAL_MILLIS = 3000;
const CHANGE_CHECK_INTERVAL_SECONDS = 0.1;

/** The outcome of the latest change. */
interface ChangeMessage {
  color: "green" | "red" | "grey";
  text: string;
}

export function DestinationsPage({ account }: { account: string }) {
  const [isCreating, setIsCreating] = useState(false);
  const [isChanging, setIsChanging] = useState(false);
  const [message, setMessage] = useState<ChangeMessage>();
  // It is separate from `message`, so that sending a test does not remove the only copy of a secret.
  const [newSecret, setNewSecret] = useState<string>();
  const changeCountRef = useRef(0);
  // A change alters the revision, so the list is refreshed at once.
  const getRevision = () => changeCountRef.current + Math.floor(Date.now() / REFRESH_INTERVAL_MILLIS);
  const { value: destinations, error } = usePolling(
    (abortSignal) => listDestinations(account, abortSignal),
    { intervalSeconds: CHANGE_CHECK_INTERVAL_SECONDS, getRevision, retryDelaySeconds: 3 },
    [account],
  );
  useDocumentTitle("Destinations");

  const runChange: RunChange = async (sendChange, successText) => {
    setIsChanging(true);
    setMessage({ color: "grey", text: "Waiting for the forwarder…" });
    const response = await sendChange().catch(
      (error): ChangeResponse => ({ error: toApiError(error).message }),
    );
    setMessage(
      response.error
        ? { color: "red", text: formatSentence(response.error) }
        : { color: "green", text: successText },
    );
    if (response.secret) setNewSecret(response.secret);
    changeCountRef.current++;
    setIsChanging(false);
    return !response.error;
  };
  const createDestination = async (request: object) => {
    const sendChange = () => changeDestination(account, "POST", "", request);
    if (await runChange(sendChange, "The destination was created.")) setIsCreating(false);
  };

  return (
    <div class="page">
      <div class="page-header">
        <h1 tabIndex={-1}>Destinations</h1>
        {destinations && account !== ALL_ACCOUNTS && (
          <button
            type="button"
            class="button"
            aria-expanded={isCreating}
            onClick={() => setIsCreating(!isCreating)}
          >
            New destination
          </button>
        )}
      </div>
      <div class="destination-messages" role="status">
        {message && (
          <p class={`alert ${message.color}`}>
            <UntrustedText>{message.text}</UntrustedText>
          </p>
        )}
        {newSecret && (
          <p class="alert amber">
            <span>
              Store this signing secret, because it is not shown again: <code>{newSecret}</code>
            </span>
            <CopyButton text={newSecret} label="Copy secret" />
          </p>
        )}
      </div>
      {error && (
        <p class="card empty-state" role="alert">
          {error.status === 404 ? (
            "No forwarder serves this address, so streaming is not available."
          ) : (
            <UntrustedText>{formatSentence(error.message)}</UntrustedText>
          )}
        </p>
      )}
      <fieldset class="destination-list" disabled={isChanging}>
        {isCreating && <CreateForm onSubmit={createDestination} />}
        {destinations?.length === 0 && (
          <p class="card empty-state">
            None. A destination receives every entry of the account, as a webhook, or in Splunk, Datadog, an
            OTLP receiver or S3.
          </p>
        )}
        {destinations?.map((destination) => (
          <DestinationCard
            key={destination.id}
            destination={destination}
            showsAccount={account === ALL_ACCOUNTS}
            runChange={runChange}
          />
        ))}
      </fieldset>
      {!destinations && !error && <LoadingSkeleton />}
    </div>
  );
}
