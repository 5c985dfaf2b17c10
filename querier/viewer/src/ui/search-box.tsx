// The search input: a combobox whose options complete the field or value at the caret.

import { Search, X } from "lucide-preact";
import { useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { escapeForInput, formatCount, unescapeInput } from "../lib/text";
import type { EntryList } from "../state/entry-list";
import { buildFilterChanges, buildViewUrl, getFilterValue, navigateTo } from "../state/view";
import { type Completion, type SearchDraft, useCompletions } from "./completions";
import { LocalForm, UntrustedText } from "./controls";
import { useMediaQuery } from "./hooks";
import { getQueryError, QUERY_ERROR_ID, splitAtError } from "./query-error";

/** The value of `activeIndex` while no completion is highlighted. */
const NO_OPTION = -1;

export function SearchBox({ entryList }: { entryList: EntryList }) {
  const inputRef = useRef<HTMLInputElement | null>(null);
  const listboxId = useId();
  const isWideScreen = useMediaQuery("(min-width: 700px)");
  // The options are closed while `draft` is null.
  const [draft, setDraft] = useState<SearchDraft | null>(null);
  const [activeIndex, setActiveIndex] = useState(NO_OPTION);
  const completions = useCompletions(entryList, draft);
  const activeCompletion = completions[activeIndex];
  const activeOptionId = activeCompletion && `${listboxId}-${activeIndex}`;
  const activeSearch = getFilterValue("q") ?? "";
  const queryError = getQueryError(entryList);

  const closeOptions = () => {
    setDraft(null);
    setActiveIndex(NO_OPTION);
  };
  const openOptions = ({ value, selectionStart }: HTMLInputElement) => {
    setDraft({ inputText: value, caretIndex: selectionStart ?? value.length });
    setActiveIndex(NO_OPTION);
  };
  const applySearch = (inputText: string) => {
    closeOptions();
    navigateTo(buildFilterChanges({ q: unescapeInput(inputText.trim()) }));
  };
  const clearSearch = () => {
    inputRef.current?.form?.reset();
    inputRef.current?.focus();
    if (activeSearch) applySearch("");
  };
  const acceptCompletion = ({ insertedText, startIndex, endIndex, isValue }: Completion) => {
    const input = inputRef.current;
    if (!input) return;
    input.setRangeText(insertedText, startIndex, endIndex, "end");
    if (isValue) closeOptions();
    else openOptions(input);
  };
  const handleInput = (input: HTMLInputElement) => {
    // Emptying the input removes the search without waiting for Enter.
    if (activeSearch && input.value === "") applySearch("");
    else openOptions(input);
  };
  const handleKeyDown = (event: KeyboardEvent) => {
    const { key } = event;
    if (event.isComposing) return;
    if (key === "ArrowDown" || key === "ArrowUp") {
      event.preventDefault();
      // The cycle includes `NO_OPTION`, at which Enter submits the typed text.
      const cycleLength = completions.length + 1;
      const indexStep = key === "ArrowDown" ? 1 : -1;
      if (draft) setActiveIndex(((activeIndex + 1 + indexStep + cycleLength) % cycleLength) - 1);
      else openOptions(event.currentTarget as HTMLInputElement);
    } else if ((key === "Enter" || key === "Tab") && activeCompletion) {
      event.preventDefault();
      acceptCompletion(activeCompletion);
    } else if (key === "Escape" && completions.length > 0) {
      // Escape would also close the entry panel.
      event.preventDefault();
      event.stopPropagation();
      closeOptions();
    } else if (["Escape", "ArrowLeft", "ArrowRight", "Home", "End"].includes(key)) {
      closeOptions();
    }
  };

  // Any navigation discards text that was not submitted, which would otherwise look like the active search.
  useLayoutEffect(() => {
    if (inputRef.current) inputRef.current.value = escapeForInput(activeSearch);
    closeOptions();
  }, [buildViewUrl({})]);
  // Move the caret to the error, unless the user has continued to type.
  useLayoutEffect(() => {
    const input = inputRef.current;
    const errorParts = queryError && splitAtError(queryError);
    if (!errorParts || input !== document.activeElement || input?.value !== escapeForInput(activeSearch))
      return;
    input.setSelectionRange(errorParts.textBefore.length, errorParts.textBefore.length);
  }, [queryError]);
  useLayoutEffect(() => {
    if (activeOptionId) document.getElementById(activeOptionId)?.scrollIntoView({ block: "nearest" });
  }, [activeOptionId]);
  useEffect(() => {
    const handleShortcut = (event: KeyboardEvent) => {
      if (event.key !== "/" || (event.target as Element).closest("input, select")) return;
      event.preventDefault();
      inputRef.current?.select();
    };
    addEventListener("keydown", handleShortcut);
    return () => removeEventListener("keydown", handleShortcut);
  }, []);

  return (
    <LocalForm class="search" onSubmit={(getField) => applySearch(getField("q"))}>
      <Search />
      <input
        ref={inputRef}
        name="q"
        type="text"
        inputMode="search"
        enterkeyhint="search"
        role="combobox"
        aria-label="Search"
        aria-keyshortcuts="/"
        aria-autocomplete="list"
        aria-controls={listboxId}
        aria-expanded={completions.length > 0}
        aria-activedescendant={activeOptionId}
        aria-invalid={queryError !== null}
        aria-describedby={queryError ? QUERY_ERROR_ID : undefined}
        placeholder={isWideScreen ? "Search words, or fields such as type:user.*" : "Search"}
        autocomplete="off"
        autocapitalize="none"
        spellcheck={false}
        onInput={({ currentTarget }) => handleInput(currentTarget)}
        onClick={({ currentTarget }) => openOptions(currentTarget)}
        onKeyDown={handleKeyDown}
        onBlur={closeOptions}
      />
      <kbd>/</kbd>
      <button type="button" class="button icon borderless clear-search" title="Clear" onClick={clearSearch}>
        <X />
      </button>
      <div
        id={listboxId}
        class="completions"
        role="listbox"
        aria-label="Completions"
        hidden={completions.length === 0}
        // The input keeps the focus, because losing it would close the options before the click.
        onMouseDown={(event) => event.preventDefault()}
      >
        {completions.map((completion, index) => (
          // biome-ignore lint/a11y: the input handles the keyboard, with `aria-activedescendant`.
          <div
            key={completion.label}
            id={`${listboxId}-${index}`}
            role="option"
            aria-selected={index === activeIndex}
            onClick={() => acceptCompletion(completion)}
          >
            <UntrustedText>{completion.label}</UntrustedText>{" "}
            {completion.countLabel && <span class="count">{completion.countLabel}</span>}
          </div>
        ))}
      </div>
      <span class="visually-hidden" aria-live="polite">
        {completions.length > 0 && formatCount(completions.length, "completion", "completions")}
      </span>
    </LocalForm>
  );
}
