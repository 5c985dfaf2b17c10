// Extracts field changes from an entry's `details`, in the formats that docs/viewer.md lists.

import type { JsonNode } from "./json-node";

/** One field's old and new values. `before` is absent for an added field, and `after` for a removed one. */
export interface FieldChange {
  field: string;
  before?: JsonNode;
  after?: JsonNode;
}

const OLD_VALUE_KEYS = ["before", "before_value", "old", "from"];
const NEW_VALUE_KEYS = ["after", "value", "new", "to"];

/** Returns the changes, and in `consumedKeys` the keys of `details` that they were extracted from. */
export function extractChanges(details: JsonNode): { changes: FieldChange[]; consumedKeys: string[] } {
  const changes: FieldChange[] = [];
  const consumedKeys: string[] = [];
  const addChanges = (keys: string[], extractedChanges: FieldChange[]) => {
    for (const change of extractedChanges) changes.push(change);
    if (extractedChanges.length > 0) consumedKeys.push(...keys);
  };
  addChanges(["before", "after"], diffStates(details.getMember("before"), details.getMember("after")));
  addChanges(["changes"], parseChangeList(details.getMember("changes"), OLD_VALUE_KEYS, NEW_VALUE_KEYS));
  addChanges(["fields"], parseChangeList(details.getMember("fields"), ["before_value"], ["value"]));
  addChanges(["references"], parseChangeList(details.getMember("references"), ["removed"], ["added"]));
  return { changes, consumedKeys };
}

/** Compares two states of one resource. A missing or null state means that it was created or deleted. */
function diffStates(oldState?: JsonNode, newState?: JsonNode): FieldChange[] {
  // A single non-object value is not a state. For example, `before` in a floor's notice is a timestamp.
  const hasBothStates = oldState !== undefined && newState !== undefined;
  if (!hasBothStates && (oldState ?? newState)?.type !== "object") return [];
  const oldValues = indexLeavesByPath(oldState);
  const newValues = indexLeavesByPath(newState);
  const paths = new Set([...oldValues.keys(), ...newValues.keys()]);
  return [...paths]
    .map((path) => ({ field: path || "value", before: oldValues.get(path), after: newValues.get(path) }))
    .filter((change) => change.before?.sourceText !== change.after?.sourceText);
}

/** Maps each leaf's path in `state` to its value. A missing or null state has no leaves. */
function indexLeavesByPath(state?: JsonNode): Map<string, JsonNode> {
  if (!state || state.type === "null") return new Map();
  return new Map(state.getLeaves());
}

/**
 * Parses an array of named changes, or an object that maps field names to changes.
 * Returns no changes if any element is not a change, because `changeList` is then probably unrelated data.
 */
function parseChangeList(
  changeList: JsonNode | undefined,
  oldValueKeys: string[],
  newValueKeys: string[],
): FieldChange[] {
  if (!changeList) return [];
  const namedItems = changeList.items.map(
    (item) => [item.getMember("name", "field")?.stringValue, item] as const,
  );
  const changes: FieldChange[] = [];
  for (const [field, change] of [...namedItems, ...changeList.members]) {
    const oldAndNewValues = change.items.length === 2 ? change.items : [];
    const oldValue = oldAndNewValues[0] ?? change.getMember(...oldValueKeys);
    const newValue = oldAndNewValues[1] ?? change.getMember(...newValueKeys);
    if (!field || (!oldValue && !newValue)) return [];
    changes.push({ field, before: oldValue, after: newValue });
  }
  return changes;
}
