// Selects an icon and a colour for an entry. Entry types are arbitrary strings, so keywords are matched.

import {
  Bell,
  CalendarClock,
  Check,
  ChevronsUp,
  CircleDot,
  Eye,
  EyeOff,
  Lock,
  LockOpen,
  LogIn,
  type LucideIcon,
  MessageSquare,
  Pencil,
  Plus,
  Rocket,
  ThumbsUp,
  Trash2,
  Undo2,
  UserPlus,
  X,
  Zap,
} from "lucide-preact";
import type { Entry } from "../api/types";

type IconStyle = [icon: LucideIcon, colorClass: string];

/** The other types that Annal reserves are erasures. */
const STYLES_BY_RESERVED_TYPE = new Map<string, IconStyle>([
  ["annal.access", [Eye, "grey"]],
  ["annal.floor_cancellation", [Undo2, "green"]],
  ["annal.hold", [Lock, "amber"]],
  ["annal.hold_release", [LockOpen, "amber"]],
  ["annal.retention_rule", [CalendarClock, "blue"]],
  ["annal.tick", [CalendarClock, "grey"]],
]);

const STYLES_BY_KEYWORD: [keywordPattern: string, ...IconStyle][] = [
  ["trigger|alert", Zap, "red"],
  ["acknowledge", Eye, "amber"],
  ["resolve|complete|close", Check, "green"],
  ["escalate", ChevronsUp, "amber"],
  ["notify", Bell, "grey"],
  ["annotate|note|comment", MessageSquare, "blue"],
  ["assign|delegate|invite", UserPlus, "blue"],
  ["sign.?in|log.?in|session|auth", LogIn, "grey"],
  ["roll.?back|revert|compensate|refund", Undo2, "amber"],
  ["deploy|release", Rocket, "violet"],
  ["approve", ThumbsUp, "blue"],
  ["delete|remove|destroy", Trash2, "red"],
  ["create|add|insert", Plus, "green"],
  ["update|change|edit|patch", Pencil, "violet"],
];
/** Each pattern matches a keyword with an optional suffix `d`, `ed` or `s`. The first match applies. */
const STYLE_RULES = STYLES_BY_KEYWORD.map(([keywordPattern, ...style]) => ({
  pattern: new RegExp(`\\b(${keywordPattern})(e?d|s)?\\b`, "i"),
  style,
}));

function selectIconStyle({ type, outcome, redacted }: Entry): IconStyle {
  if (redacted || type.startsWith("annal.")) return STYLES_BY_RESERVED_TYPE.get(type) ?? [EyeOff, "grey"];
  if (outcome === "failure") return [X, "red"];
  // Split camelCase and snake_case into words.
  const typeWords = type.replace(/(?<=[a-z])(?=[A-Z])|_/g, " ");
  return STYLE_RULES.find(({ pattern }) => pattern.test(typeWords))?.style ?? [CircleDot, "grey"];
}

export function EntryIcon({ entry }: { entry: Entry }) {
  const [Icon, colorClass] = selectIconStyle(entry);
  return (
    <span class={`icon-badge ${colorClass}`}>
      <Icon />
    </span>
  );
}
