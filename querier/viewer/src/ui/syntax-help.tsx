// A summary of the query language.

import { CircleQuestionMark } from "lucide-preact";
import { PopoverMenu } from "./controls";

const SYNTAX_EXAMPLES = [
  ['disk "is full" check*', "Words, a phrase and a prefix, in any value"],
  ["type:user.login", "A field's exact value"],
  ["type:user.*", "A prefix of the value"],
  ["-outcome:failure", "Excludes matches"],
  ["(login OR logout) ada", "Alternatives; a space is AND"],
  ["actor:U42", "A reference's ID, or type:id"],
  ["ip:203.0.113.0/24", "A network"],
  ['details.team:"On call"', "A path into the details"],
  ["details.amount:>=100", "A numeric range"],
  ["impersonator:*", "Entries that have the field"],
];

export function SyntaxHelp() {
  const buttonContent = (
    <>
      <CircleQuestionMark />
      <span class="visually-hidden">Search syntax</span>
    </>
  );
  return (
    <PopoverMenu buttonContent={buttonContent} label="Search syntax" class="icon">
      {() => (
        <div class="syntax-help" tabIndex={-1}>
          <dl>
            {SYNTAX_EXAMPLES.map(([example, description]) => (
              <div key={example}>
                <dt>
                  <code>{example}</code>
                </dt>
                <dd>{description}</dd>
              </div>
            ))}
          </dl>
          <p class="hint">Press ↓ in the search box to list the fields.</p>
        </div>
      )}
    </PopoverMenu>
  );
}
