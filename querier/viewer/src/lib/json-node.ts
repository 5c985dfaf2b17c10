// A lossless JSON tree, for displaying an entry exactly as the API returned it.

import { type Node, parseTree } from "jsonc-parser";
import { escapeInvisibleInJson } from "./text";

/** `getLeaves` returns an array of at most this many scalars as one leaf, and splits a longer one into items. */
export const MAX_SCALARS_PER_LEAF = 50;

type Member = [key: string, value: JsonNode];
type Leaf = [path: string, value: JsonNode];

/** A part of a value's source text. It ends with `scalar` and the punctuation after it, if that is set. */
interface SourceSegment {
  sourceText: string;
  scalar?: JsonNode;
}

/** A JSON value that retains its source text, and so preserves 30-digit integers, `1.10` and key order. */
export class JsonNode {
  private constructor(
    private readonly document: string,
    private readonly node: Node,
  ) {}

  static parseDocument(document: string): JsonNode | undefined {
    const node = parseTree(document);
    return node && new JsonNode(document, node);
  }

  get type(): Node["type"] {
    return this.node.type;
  }

  get sourceText(): string {
    return this.document.slice(this.node.offset, this.node.offset + this.node.length);
  }

  get stringValue(): string | undefined {
    return this.type === "string" ? this.node.value : undefined;
  }

  /** Whether this is neither an object nor an array, so that a search can match it. */
  get isScalar(): boolean {
    return this.type !== "object" && this.type !== "array";
  }

  /** The object keys from the document's root to this value, without array indexes. */
  get keyPath(): string[] {
    const keys: string[] = [];
    for (let ancestor = this.node.parent; ancestor; ancestor = ancestor.parent) {
      if (ancestor.type === "property") keys.unshift(ancestor.children?.[0]?.value);
    }
    return keys;
  }

  /** The items of an array. Empty for any other type. */
  get items(): JsonNode[] {
    if (this.type !== "array") return [];
    return (this.node.children ?? []).map((child) => new JsonNode(this.document, child));
  }

  /** The members of an object. Empty for any other type. */
  get members(): Member[] {
    if (this.type !== "object") return [];
    const members: Member[] = [];
    for (const property of this.node.children ?? []) {
      const [keyNode, valueNode] = property.children ?? [];
      if (keyNode && valueNode) members.push([keyNode.value, new JsonNode(this.document, valueNode)]);
    }
    return members;
  }

  /** Returns the value of the first member whose key is one of `keys`. */
  getMember(...keys: string[]): JsonNode | undefined {
    return this.members.find(([key]) => keys.includes(key))?.[1];
  }

  /** Flattens the value into paths such as `channel.type` or `rules[0].id`. A short array of scalars is one leaf. */
  getLeaves(path = ""): Leaf[] {
    const { members, items } = this;
    if (members.length > 0) return members.flatMap(([key, value]) => value.getLeavesAsMember(key, path));
    const hasNestedItems = items.some((item) => !item.isScalar);
    if (!hasNestedItems && items.length <= MAX_SCALARS_PER_LEAF) return [[path, this]];
    return items.flatMap((item, index) => item.getLeaves(`${path}[${index}]`));
  }

  /** Like `getLeaves`, for a value that is the member `key` of the object at `parentPath`. */
  getLeavesAsMember(key: string, parentPath = ""): Leaf[] {
    // Without quotes, the key `a.b` would be indistinguishable from the path to a nested value,
    // and `a ` from `a`.
    const segment = /^[^.["\s]+( [^.["\s]+)*$/.test(key) ? key : JSON.stringify(key);
    return this.getLeaves(parentPath ? `${parentPath}.${segment}` : segment);
  }

  /** Splits the source text after each of the first `maxScalarCount` scalars. The last segment has no scalar. */
  splitAfterScalars(maxScalarCount: number): SourceSegment[] {
    const segments: SourceSegment[] = [];
    let startOffset = this.node.offset;
    const addSegment = ({ node }: JsonNode, scalar?: JsonNode) => {
      const valueEndOffset = node.offset + node.length;
      const remainingText = this.document.slice(valueEndOffset, this.node.offset + this.node.length);
      const endOffset = valueEndOffset + (remainingText.match(/^[\]},]*/)?.[0].length ?? 0);
      segments.push({ sourceText: this.document.slice(startOffset, endOffset), scalar });
      startOffset = endOffset;
    };
    const visitValue = (value: JsonNode) => {
      if (segments.length >= maxScalarCount) return;
      if (value.isScalar) addSegment(value, value);
      for (const item of value.items) visitValue(item);
      for (const [, memberValue] of value.members) visitValue(memberValue);
    };
    visitValue(this);
    addSegment(this);
    return segments;
  }

  /** Formats the value with two-space indentation, and with invisible characters escaped. */
  toPrettyString(indent = ""): string {
    const childIndent = `${indent}  `;
    const lines = this.items.map((item) => item.toPrettyString(childIndent));
    for (const [key, value] of this.members) {
      lines.push(`${escapeInvisibleInJson(JSON.stringify(key))}: ${value.toPrettyString(childIndent)}`);
    }
    if (lines.length === 0) return escapeInvisibleInJson(this.sourceText);
    const [openBracket, closeBracket] = this.type === "array" ? "[]" : "{}";
    return `${openBracket}\n${childIndent}${lines.join(`,\n${childIndent}`)}\n${indent}${closeBracket}`;
  }
}
