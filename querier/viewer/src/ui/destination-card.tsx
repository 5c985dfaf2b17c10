// One destination: its state, its lag, its last error, and the buttons that change it.

import { type ChangeResponse, changeDestination, type Destination } from "../api/destinations";
import { formatCount, formatNumber, formatSentence } from "../lib/text";
import { formatDuration, formatShortTimestamp } from "../lib/time";
import { LocalForm, MetricTile, PopoverMenu, UntrustedText } from "./controls";
import { DESTINATION_KINDS, ReplayForm, RotateForm, SubmitButton } from "./destination-forms";

/** Sends a change, shows `successText` or the error, and returns whether it succeeded. */
export type RunChange = (sendChange: () => Promise<ChangeResponse>, successText: string) => Promise<boolean>;

const STATE_COLORS: Record<string, string> = { active: "green", retrying: "amber", suspended: "red" };

interface DestinationCardProps {
  destination: Destination;
  showsAccount: boolean;
  runChange: RunChange;
}

export function DestinationCard({ destination, showsAccount, runChange }: DestinationCardProps) {
  const { kind, url, state, query, last_error, last_loss, last_delivered_at, lag_seconds } = destination;
  const kindLabel = DESTINATION_KINDS[kind]?.label ?? kind;
  const title = destination.name ?? kindLabel;
  const descriptions = [showsAccount && destination.account, kindLabel, url, query && `only ${query}`];
  return (
    <section class="card destination" aria-label={title}>
      <h2>
        <UntrustedText>{title}</UntrustedText>{" "}
        <span class={`badge ${STATE_COLORS[state] ?? "grey"}`}>{state}</span>{" "}
        {destination.replaying && <span class="badge grey">replaying</span>}
      </h2>
      <p class="muted">
        <UntrustedText>{descriptions.filter(Boolean).join(" · ")}</UntrustedText>
      </p>
      <dl class="tiles">
        <MetricTile label="Lag">{lag_seconds < 1 ? "None" : formatDuration(lag_seconds * 1000)}</MetricTile>
        <MetricTile label="Entries delivered">{formatNumber(destination.delivered_count)}</MetricTile>
        <MetricTile label="Last delivery">
          {last_delivered_at ? formatShortTimestamp(last_delivered_at) : "Never"}
        </MetricTile>
        <MetricTile label="Delivered by">{destination.stack ?? "No forwarder"}</MetricTile>
      </dl>
      {last_error && <FailureAlert color="red" label="Last error" failure={last_error} />}
      {last_loss && (
        <FailureAlert
          color="amber"
          label={`${formatCount(destination.loss_count, "loss", "losses")}, most recently`}
          failure={last_loss}
        />
      )}
      <DestinationActions destination={destination} runChange={runChange} />
    </section>
  );
}

interface FailureAlertProps {
  color: string;
  label: string;
  failure: { at: string; message: string };
}

function FailureAlert({ color, label, failure }: FailureAlertProps) {
  return (
    <p class={`alert ${color}`}>
      <span>
        {label} at {formatShortTimestamp(failure.at)}:{" "}
        <UntrustedText>{formatSentence(failure.message)}</UntrustedText>
      </span>
    </p>
  );
}

function DestinationActions({ destination, runChange }: Omit<DestinationCardProps, "showsAccount">) {
  const { account, id, kind, state } = destination;
  const postAction = (action: string, successText: string, request?: object) =>
    runChange(() => changeDestination(account, "POST", `/${id}/${action}`, request), successText);
  const deleteDestination = () =>
    runChange(() => changeDestination(account, "DELETE", `/${id}`), "The destination was deleted.");
  const isStopped = state === "paused" || state === "suspended";
  const toggleDelivery = () =>
    isStopped ? postAction("resume", "Delivery was resumed.") : postAction("pause", "Delivery was paused.");
  return (
    <div class="destination-actions">
      <button
        type="button"
        class="button"
        onClick={() => postAction("test", "The test message was delivered.")}
      >
        Send a test
      </button>
      <button type="button" class="button" onClick={toggleDelivery}>
        {isStopped ? "Resume" : "Pause"}
      </button>
      <PopoverMenu buttonContent="Replay" label="Replay">
        {(closeMenu) => (
          <ReplayForm
            onSubmit={(request) => postAction("replay", "The replay has started.", request).then(closeMenu)}
          />
        )}
      </PopoverMenu>
      <PopoverMenu buttonContent="Rotate secret" label="Rotate secret">
        {(closeMenu) => (
          <RotateForm
            kind={kind}
            onSubmit={(request) => postAction("rotate", "The secret was replaced.", request).then(closeMenu)}
          />
        )}
      </PopoverMenu>
      <PopoverMenu buttonContent="Delete" label="Delete">
        {() => (
          <LocalForm class="stacked-form" onSubmit={deleteDestination}>
            <p>Delivery stops, and the destination’s progress is lost.</p>
            <SubmitButton>Delete this destination</SubmitButton>
          </LocalForm>
        )}
      </PopoverMenu>
    </div>
  );
}
