// The response types of the public API, limited to the fields that the viewer reads.

/** A user, resource or other object that an entry refers to. */
export interface Reference {
  type: string;
  id: string;
  name?: string;
}

/** One immutable audit event. */
export interface Entry {
  id: string;
  account: string;
  type: string;
  created_at: string;
  received_at?: string;
  position?: string;
  subject?: Reference;
  actor?: Reference;
  impersonator?: Reference;
  related?: Reference[];
  summary?: string;
  details?: Record<string, unknown>;
  /** `success`, `failure`, or a value that a newer server has added. */
  outcome?: string;
  context?: { ip?: string; user_agent?: string };
  correlation_id?: string;
  source?: string;
  source_id?: string;
  redacted?: true;
}

/** An entry and its proof. `inclusion` is null if no tree covers the entry. */
export interface EntryProof {
  entry: Entry;
  inclusion: InclusionProof | null;
}

/** The values that connect an entry to a signed checkpoint. Bytes are in Base64. */
export interface InclusionProof {
  /** `KIND:BASE64`. */
  blinding: string;
  leaf: string;
  index: number;
  hashes: string[];
  checkpoint: string;
  key: string;
}

/** One page of entries in ID order. `next_cursor` is null on the last page. */
export interface EntryPage {
  entries: Entry[];
  next_cursor: string | null;
  /** Probable mistakes in the query, on an empty first page. */
  hints?: string[];
}

/** One page of entries in log order. `caught_up` is true if the page reaches the end of the feed. */
export interface FeedPage {
  entries: Entry[];
  gaps: unknown[];
  next_cursor: string;
  caught_up: boolean;
}

/** Entry counts in time buckets, by value of the `group_by` field. */
export interface StatsResponse {
  total: number;
  buckets: { start: string; count: number; groups?: Record<string, number> }[];
}

/** A field's value, and the number of entries that have it. */
export interface ValueCount {
  value: string;
  count: number;
}

/** The response of the `fields` route or the `values` route. */
export interface CompletionResponse {
  fields?: { name: string }[];
  values?: ValueCount[];
  /** Whether only the newest entries were examined. */
  sampled?: boolean;
}

/** One page of accounts. `next_cursor` is null on the last page. */
export interface AccountPage {
  accounts: { name: string }[];
  next_cursor: string | null;
}

/** A range of offsets that an operator has allowed the stack to skip. */
export interface Gap {
  from_offset: number;
  to_offset: number | null;
  accepted_at: string;
  accepted_by: string;
  reason: string;
}

/** The stack's progress on one Kafka partition. `owner` is the creator that has its lease. */
export interface PartitionStatus {
  topic: string;
  partition: number;
  /** False for a partition of a topic that the stack no longer reads. */
  current: boolean;
  next_offset: number;
  lag_records: number;
  lag_seconds: number;
  owner: string | null;
  halted: { cause: string; detail: string } | null;
  gaps: Gap[];
}

/** The response of `/v1/status`. */
export interface StackStatus {
  stack: string;
  /** `starting`, `catching_up`, `running`, `halted`, or a value that a newer server has added. */
  state: string;
  lag_seconds: number;
  search_lag_seconds: number;
  partitions: PartitionStatus[];
  access_log?: { state: string; dropped_records: number };
}

/** A record that did not become an entry. `bytes_base64` is null if its bytes were erased. */
export interface Reject {
  position: string;
  received_at: string;
  account: string | null;
  id: string | null;
  reason: string;
  detail: string | null;
  bytes_base64: string | null;
}

/** One page of rejects. `next_cursor` is null on the last page. */
export interface RejectPage {
  rejects: Reject[];
  next_cursor: string | null;
}

/** The members of a notice's `details` that the viewer reads. */
export type NoticeDetails = {
  ids?: string[];
  /** The targets of a value redaction. A reject may have no ID. */
  targets?: { id?: string | null }[];
  before?: string;
  directive?: { place_hold?: { since?: string; until?: string }; set_rule?: { keep: string } };
};

/** The `details` of an access record. A redaction removes them. */
export interface AccessDetails {
  action?: string;
  routes?: { route: string; requests: number }[];
  filters?: string[];
  requests?: number;
  denied?: number;
  state?: string;
  format?: string;
  entries?: number;
  all_accounts?: boolean;
}

/** The request that created a rule, a hold or an erasure. `id` is the ID of its notice. */
export interface RecordOrigin {
  id: string;
  account: string;
  actor: string;
  reason: string;
  received_at: string;
}

/** A floor that can still be cancelled. `deletes_at` is null once only a hold prevents the deletion. */
export interface PendingFloor extends RecordOrigin {
  before: string;
  deletes_at: string | null;
  deferred_by: string[];
}

/** The rules, holds and unfinished erasures that affect an account. */
export interface RetentionReport {
  keep: string | null;
  hidden_before: string | null;
  deleted_before: string | null;
  rules: (RecordOrigin & { keep: string })[];
  holds: (RecordOrigin & { since: string | null; until: string | null })[];
  pending_floors: PendingFloor[];
  deferred_erasures: (RecordOrigin & { type: string; deferred_by: string[] })[];
}
