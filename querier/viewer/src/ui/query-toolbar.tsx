// The toolbar above the entry list: search, filters, time range, sort order and export.

import { ArrowDownWideNarrow, ArrowUpNarrowWide } from "lucide-preact";
import type { EntryList } from "../state/entry-list";
import { navigateTo, sortOrder } from "../state/view";
import { ExportMenu } from "./export-menu";
import { FilterMenu } from "./filters";
import { SearchBox } from "./search-box";
import { SyntaxHelp } from "./syntax-help";
import { TimeRangeMenu } from "./time-range-menu";

export function QueryToolbar({ entryList }: { entryList: EntryList }) {
  const isAscending = sortOrder.value === "asc";
  return (
    <search class="toolbar">
      <SearchBox entryList={entryList} />
      <SyntaxHelp />
      <FilterMenu entryList={entryList} />
      <TimeRangeMenu />
      <button
        type="button"
        class="button icon"
        title={isAscending ? "Oldest first. Show newest first" : "Newest first. Show oldest first"}
        onClick={() => navigateTo({ order: isAscending ? "desc" : "asc" })}
      >
        {isAscending ? <ArrowUpNarrowWide /> : <ArrowDownWideNarrow />}
      </button>
      <ExportMenu entryList={entryList} />
    </search>
  );
}
