// The forms that create a destination, replace its credentials, and start a replay.

import { useState } from "preact/hooks";
import { LocalForm } from "./controls";

interface KindOptions {
  label: string;
  exampleUrl: string;
  /** The label of the credential that the user supplies. A webhook's secret is generated instead. */
  secretLabel?: string;
  /** The request's member and the label of a setting that only this kind has. */
  extraSetting?: [name: string, label: string];
}

export const DESTINATION_KINDS: Record<string, KindOptions> = {
  webhook: { label: "Webhook", exampleUrl: "https://example.com/audit" },
  splunk: {
    label: "Splunk HEC",
    exampleUrl: "https://splunk.example.com:8088",
    secretLabel: "Token",
    extraSetting: ["index", "Index (optional)"],
  },
  datadog: { label: "Datadog", exampleUrl: "https://http-intake.logs.datadoghq.com", secretLabel: "API key" },
  otlp: {
    label: "OTLP",
    exampleUrl: "https://otel.example.com:4318",
    secretLabel: "Bearer token (optional)",
  },
  s3: {
    label: "S3",
    exampleUrl: "s3://bucket/prefix",
    secretLabel: "Secret access key",
    extraSetting: ["region", "Region (optional)"],
  },
};

const CREDENTIAL_FIELDS = ["access_key_id", "secret"];

interface RequestFormProps {
  onSubmit: (request: object) => void;
}

/** Returns those of the form's `fieldNames` that are not blank, because the API refuses empty values. */
function collectFields(getField: (name: string) => string, fieldNames: string[]): object {
  const fields = fieldNames.map((name) => [name, getField(name).trim()]);
  return Object.fromEntries(fields.filter(([, value]) => value));
}

function TextField({ label, name, placeholder }: { label: string; name: string; placeholder?: string }) {
  return (
    <label>
      {label}
      <input name={name} placeholder={placeholder} autocomplete="off" spellcheck={false} />
    </label>
  );
}

function CheckboxField({ label, name }: { label: string; name: string }) {
  return (
    <label class="checkbox-field">
      <input name={name} type="checkbox" />
      {label}
    </label>
  );
}

function CredentialFields({ kind }: { kind: string }) {
  const secretLabel = DESTINATION_KINDS[kind]?.secretLabel;
  return (
    <>
      {kind === "s3" && <TextField label="Access key ID" name="access_key_id" />}
      {secretLabel && (
        <label>
          {secretLabel}
          {/* The key clears the value when the kind changes, so that it is not sent to another vendor. */}
          <input key={kind} name="secret" type="password" autocomplete="new-password" />
        </label>
      )}
    </>
  );
}

export function SubmitButton({ children }: { children: string }) {
  return (
    <button type="submit" class="button primary">
      {children}
    </button>
  );
}

export function CreateForm({ onSubmit }: RequestFormProps) {
  const [kind, setKind] = useState("webhook");
  const { exampleUrl, extraSetting } = DESTINATION_KINDS[kind] ?? {};
  const handleSubmit = (getField: (name: string) => string) =>
    onSubmit({
      kind,
      url: getField("url").trim(),
      ...collectFields(getField, ["name", "format", "query", "index", "region", ...CREDENTIAL_FIELDS]),
      from_start: getField("from_start") !== "",
      manifests: getField("manifests") !== "",
    });
  return (
    <LocalForm class="stacked-form card destination-form" onSubmit={handleSubmit}>
      <TextField label="Name (optional)" name="name" />
      <label>
        Kind
        <select value={kind} onChange={({ currentTarget }) => setKind(currentTarget.value)}>
          {Object.entries(DESTINATION_KINDS).map(([kindName, { label }]) => (
            <option key={kindName} value={kindName}>
              {label}
            </option>
          ))}
        </select>
      </label>
      <TextField label="URL" name="url" placeholder={exampleUrl} />
      <CredentialFields kind={kind} />
      {extraSetting && <TextField key={kind} label={extraSetting[1]} name={extraSetting[0]} />}
      <label>
        Format
        <select name="format">
          <option value="annal">As served</option>
          <option value="ocsf">OCSF</option>
          {kind === "s3" && <option value="parquet">Parquet</option>}
        </select>
      </label>
      <TextField label="Query (optional)" name="query" placeholder="type:user.*" />
      <CheckboxField label="Also send the existing entries" name="from_start" />
      <CheckboxField label="Also send signed manifests" name="manifests" />
      <SubmitButton>Create</SubmitButton>
    </LocalForm>
  );
}

export function RotateForm({ kind, onSubmit }: RequestFormProps & { kind: string }) {
  return (
    <LocalForm
      class="stacked-form"
      onSubmit={(getField) => onSubmit(collectFields(getField, CREDENTIAL_FIELDS))}
    >
      <CredentialFields kind={kind} />
      <SubmitButton>{kind === "webhook" ? "Generate a new secret" : "Replace the credential"}</SubmitButton>
    </LocalForm>
  );
}

export function ReplayForm({ onSubmit }: RequestFormProps) {
  return (
    <LocalForm class="stacked-form" onSubmit={(getField) => onSubmit(collectFields(getField, ["since"]))}>
      <TextField label="Since (blank for all entries)" name="since" placeholder="7d, or 2026-03-04" />
      <SubmitButton>Send again</SubmitButton>
    </LocalForm>
  );
}
