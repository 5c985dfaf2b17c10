// A responsive table, for the pages of admins.

import type { ComponentChildren } from "preact";

interface DataTableProps<Row> {
  /** The table's accessible name. */
  label: string;
  /** Shown instead of the table if `rows` is empty. */
  emptyMessage: string;
  rows: Row[];
  /** Identifies a row across refreshes, so that its cells keep their state. The default is its index. */
  getRowKey?: (row: Row) => string;
  /** Maps each column's header to the function that renders its cells. */
  columns: Record<string, (row: Row) => ComponentChildren>;
  /** The number of trailing columns that contain numbers, and are right-aligned. */
  numericColumnCount?: number;
}

/** On a narrow screen, the CSS shows each row as a card and labels each cell from its `data-label`. */
export function DataTable<Row>({
  label,
  emptyMessage,
  rows,
  getRowKey,
  columns,
  numericColumnCount = 0,
}: DataTableProps<Row>) {
  if (rows.length === 0) return <p class="card empty-state">{emptyMessage}</p>;
  const columnEntries = Object.entries(columns);
  const firstNumericIndex = columnEntries.length - numericColumnCount;
  const getColumnClass = (columnIndex: number) => (columnIndex >= firstNumericIndex ? "numeric" : undefined);
  return (
    <div class="card">
      <table class="table" aria-label={label}>
        <thead>
          <tr>
            {columnEntries.map(([header], columnIndex) => (
              <th key={header} scope="col" class={getColumnClass(columnIndex)}>
                {header}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, rowIndex) => (
            <tr key={getRowKey?.(row) ?? rowIndex}>
              {columnEntries.map(([header, renderCell], columnIndex) => (
                <td key={header} class={getColumnClass(columnIndex)} data-label={header}>
                  <div>{renderCell(row)}</div>
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
