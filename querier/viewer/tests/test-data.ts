// Entries and responses that several tests share.

import type { StackStatus } from "../src/api/types";

export const ADA = { type: "user", id: "U1", name: "Ada" };
export const BO = { type: "user", id: "U2", name: "Bo" };
export const INCIDENT = { type: "incident", id: "P1", name: "Disk is full" };
export const STORAGE_SERVICE = { type: "service", id: "storage" };

/** Returns the time `offsetSeconds` after 10:00 UTC on Monday 4 March 2024, or 15:30 in the tests' time zone. */
export const createTimestamp = (offsetSeconds: number) =>
  new Date(Date.UTC(2024, 2, 4, 10, 0, offsetSeconds)).toISOString();

/** Returns `entryCount` entries one minute apart, with the summaries `Number 0`, `Number 1` and so on. */
export const createNumberedEntries = (entryCount: number) =>
  Array.from({ length: entryCount }, (_, index) => ({
    created_at: createTimestamp(index * 60),
    summary: `Number ${index}`,
  }));

/** The lifecycle of `INCIDENT`, oldest first. */
export const INCIDENT_ENTRIES = [
  { type: "trigger", created_at: createTimestamp(0), summary: "Triggered by a probe" },
  {
    type: "notify",
    created_at: createTimestamp(2),
    summary: "Called Ada",
    outcome: "failure",
    correlation_id: "page-7",
  },
  {
    type: "acknowledge",
    created_at: createTimestamp(252),
    summary: "Looking into it",
    actor: ADA,
    correlation_id: "page-7",
  },
  { type: "resolve", created_at: createTimestamp(3900), summary: "Cleared old uploads", actor: BO },
].map((entry) => ({ subject: INCIDENT, related: [STORAGE_SERVICE], ...entry }));

/** Logins and an order, oldest first. Each summary is unique. */
export const LOGIN_ENTRIES = [
  { type: "user.login", actor: ADA, context: { ip: "203.0.113.9" }, outcome: "success", summary: "Ada in" },
  { type: "user.login", actor: BO, context: { ip: "203.0.113.9" }, outcome: "failure", summary: "Bo denied" },
  {
    type: "user.login",
    actor: ADA,
    context: { ip: "2001:db8::1" },
    outcome: "success",
    summary: "Ada again",
  },
  { type: "user.logout", actor: ADA, summary: "Ada out" },
  { type: "order.paid", actor: BO, summary: "Bo paid", details: { team: 'On "call"', amount: 120 } },
].map((entry, index) => ({ created_at: createTimestamp(index * 60), ...entry }));

const PARTITION_DEFAULTS = {
  topic: "annal.entries.v1",
  current: true,
  owner: "creator-0",
  halted: null,
  gaps: [],
};

/** A mock status with a halted partition, lag and a gap, which `annal dev` cannot produce. */
export const HALTED_STATUS: StackStatus = {
  stack: "eu-west",
  state: "halted",
  lag_seconds: 95,
  search_lag_seconds: 0.4,
  partitions: [
    {
      ...PARTITION_DEFAULTS,
      partition: 0,
      next_offset: 48_211,
      lag_records: 1200,
      lag_seconds: 95,
      halted: { cause: "expired", detail: "the log no longer holds offset 48211; restore a snapshot" },
    },
    {
      ...PARTITION_DEFAULTS,
      partition: 1,
      next_offset: 51_007,
      lag_records: 34,
      lag_seconds: 0.2,
      gaps: [
        {
          from_offset: 100,
          to_offset: 250,
          accepted_at: "2024-03-04T10:00:00Z",
          accepted_by: "ops",
          reason: "Lost disk",
        },
      ],
    },
  ],
};
