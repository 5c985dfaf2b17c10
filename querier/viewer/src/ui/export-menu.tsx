// Downloads the current view as a file. The page fetches it, because a link cannot send the token's header.

import { Database, Download, FileJson, FileSpreadsheet, LoaderCircle } from "lucide-preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { type ApiError, sendRequest, toApiError } from "../api/client";
import { formatSentence } from "../lib/text";
import type { EntryList } from "../state/entry-list";
import { isAllAccountsView } from "../state/view";
import { PopoverMenu, UntrustedText } from "./controls";

const EXPORT_FORMATS = [
  { format: "csv", label: "CSV", description: "For spreadsheets", Icon: FileSpreadsheet },
  { format: "ndjson", label: "NDJSON", description: "Every field, as served", Icon: FileJson },
  { format: "parquet", label: "Parquet", description: "For SQL tools", Icon: Database },
];
/** How long the browser has to start saving the file before its object URL is revoked. */
const OBJECT_URL_LIFETIME_MILLIS = 60_000;

async function downloadExport(entryList: EntryList, format: string, abortSignal: AbortSignal): Promise<void> {
  const url = entryList.buildUrl("export", [
    ["format", format],
    // Without a byte order mark, Excel decodes a CSV file in the system's legacy code page.
    ["bom", String(format === "csv")],
    ["order", entryList.query.order],
  ]);
  const response = await sendRequest(url, abortSignal);
  // `blob` rejects if the response is truncated, so a partial file is never saved.
  const file = await response.blob();
  const accountName = isAllAccountsView.peek() ? "all-accounts" : entryList.query.account;
  const sanitizedAccount = accountName.replace(/[^\p{L}\p{N}_-]+/gu, "_");
  const anchor = document.createElement("a");
  anchor.href = URL.createObjectURL(file);
  anchor.download = `annal-${sanitizedAccount}.${format}`;
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(anchor.href), OBJECT_URL_LIFETIME_MILLIS);
}

export function ExportMenu({ entryList }: { entryList: EntryList }) {
  const [activeController, setActiveController] = useState<AbortController | null>(null);
  const [exportError, setExportError] = useState<ApiError | null>(null);
  // Sign-out unmounts this menu. Abort then, so that the file is not saved for the browser's next user.
  useLayoutEffect(() => () => activeController?.abort(), [activeController]);
  const startExport = async (format: string) => {
    const controller = new AbortController();
    setActiveController(controller);
    setExportError(null);
    try {
      await downloadExport(entryList, format, controller.signal);
    } catch (error) {
      if (!controller.signal.aborted) setExportError(toApiError(error));
    }
    setActiveController(null);
  };
  const buttonContent = (
    <>
      {activeController ? <LoaderCircle class="spinning" /> : <Download />}
      <span class="wide-screen-only">{activeController ? "Exporting…" : "Export"}</span>
    </>
  );
  return (
    <>
      <PopoverMenu buttonContent={buttonContent} label="Export this view">
        {(closeMenu) =>
          activeController ? (
            <button type="button" class="button" onClick={() => activeController.abort()}>
              Cancel the export
            </button>
          ) : (
            <ul class="option-list">
              {EXPORT_FORMATS.map(({ format, label, description, Icon }) => (
                <li key={format}>
                  <button
                    type="button"
                    onClick={() => {
                      closeMenu();
                      void startExport(format);
                    }}
                  >
                    <Icon />
                    {label} <span class="muted">{description}</span>
                  </button>
                </li>
              ))}
            </ul>
          )
        }
      </PopoverMenu>
      {exportError && (
        <p class="error-text" role="alert">
          The export failed, and nothing was saved.{" "}
          <UntrustedText>{formatSentence(exportError.message)}</UntrustedText> Try again.
        </p>
      )}
    </>
  );
}
