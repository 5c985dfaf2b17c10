// The API serves access records only to an admin's request that names their type.

import type { QueryParams } from "../api/client";
import { permissions } from "./token";

export const ACCESS_RECORD_TYPE = "annal.access";

/** Whether a list with `filters` may contain access records. */
export function mayListAccessRecords(filters: QueryParams): boolean {
  return (
    Boolean(permissions.peek()?.isAdmin) && filters.some(([, value]) => value.includes(ACCESS_RECORD_TYPE))
  );
}

/** Returns the filters with which a lookup by ID finds every entry of a list with `filters`. */
export function buildLookupFilters(filters: QueryParams): QueryParams {
  return mayListAccessRecords(filters) ? [["q", `type:${ACCESS_RECORD_TYPE} OR type:*`]] : [];
}
