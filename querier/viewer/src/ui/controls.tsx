// Small components that several pages share.

import { Check, Copy } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useEffect, useId, useRef, useState } from "preact/hooks";
import { escapeInvisible } from "../lib/text";

const COPY_FEEDBACK_MILLIS = 2500;

/** Escapes invisible characters. `bdi` prevents right-to-left text from reordering the surrounding text. */
export function UntrustedText({ children }: { children: string }) {
  return <bdi>{escapeInvisible(children)}</bdi>;
}

/** Renders a message from the server, with each span in backticks as code. */
export function MessageText({ children }: { children: string }) {
  const spans = escapeInvisible(children).split(/`([^`]+)`/);
  return (
    <bdi dir="ltr">
      {spans.map((span, index) => (index % 2 === 1 ? <code key={index}>{span}</code> : span))}
    </bdi>
  );
}

export function CopyButton({ text, label }: { text: string; label: string }) {
  const [feedback, setFeedback] = useState<string | null>(null);
  const copyText = async () => {
    try {
      await navigator.clipboard.writeText(text);
      setFeedback("Copied");
    } catch {
      // The Clipboard API is unavailable on plain HTTP.
      setFeedback("Select it to copy");
    }
    setTimeout(() => setFeedback(null), COPY_FEEDBACK_MILLIS);
  };
  return (
    <button type="button" class="button small" onClick={copyText} aria-live="polite">
      {feedback === "Copied" ? <Check /> : <Copy />}
      {feedback ?? label}
    </button>
  );
}

/** Attributes for a text input whose value must not be empty after trimming. */
export const NON_BLANK_INPUT_ATTRIBUTES = {
  required: true,
  pattern: ".*\\S.*",
  title: "Not only white space",
};

interface PopoverMenuProps {
  buttonContent: ComponentChildren;
  /** The popover's accessible name. */
  label: string;
  /** Additional classes for the button. */
  class?: string;
  children: (closeMenu: () => void) => ComponentChildren;
}

/** A button that opens a popover below itself. The browser closes it on Escape or on a click outside it. */
export function PopoverMenu({ buttonContent, label, class: className = "", children }: PopoverMenuProps) {
  const popoverId = useId();
  const [isOpen, setIsOpen] = useState(false);
  const buttonRef = useRef<HTMLButtonElement | null>(null);
  const popoverRef = useRef<HTMLDivElement | null>(null);
  const handleBeforeToggle = ({ newState }: ToggleEvent) => {
    const buttonBounds = buttonRef.current?.getBoundingClientRect();
    if (buttonBounds && newState === "open") {
      popoverRef.current?.style.setProperty("--anchor-bottom", `${buttonBounds.bottom + scrollY}px`);
      popoverRef.current?.style.setProperty("--anchor-left", `${buttonBounds.left}px`);
      popoverRef.current?.style.setProperty("--anchor-right", `${buttonBounds.right}px`);
    }
    setIsOpen(newState === "open");
  };
  useEffect(() => {
    if (isOpen)
      popoverRef.current?.querySelector<HTMLElement>("input, select, button, a, [tabindex]")?.focus();
  }, [isOpen]);
  return (
    <>
      <button type="button" class={`button ${className}`} popovertarget={popoverId} ref={buttonRef}>
        {buttonContent}
      </button>
      <div
        id={popoverId}
        class="menu"
        popover="auto"
        role="dialog"
        aria-label={label}
        ref={popoverRef}
        onBeforeToggle={handleBeforeToggle}
      >
        {isOpen && children(() => popoverRef.current?.hidePopover())}
      </div>
    </>
  );
}

interface LocalFormProps {
  onSubmit: (getField: (name: string) => string) => void;
  class?: string;
  children: ComponentChildren;
}

/** A form that passes its field values to `onSubmit` instead of sending a request. */
export function LocalForm({ onSubmit, class: className, children }: LocalFormProps) {
  const handleSubmit = (event: SubmitEvent) => {
    event.preventDefault();
    const formData = new FormData(event.currentTarget as HTMLFormElement);
    onSubmit((name) => String(formData.get(name) ?? ""));
  };
  return (
    <form class={className} onSubmit={handleSubmit}>
      {children}
    </form>
  );
}

/** One labelled value in a `dl` of metrics. */
export function MetricTile({ label, children }: { label: string; children: ComponentChildren }) {
  return (
    <div class="tile">
      <dt>{label}</dt>
      <dd>{children}</dd>
    </div>
  );
}
