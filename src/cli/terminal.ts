import { visible } from "../model/text.js";

/** For text whose line breaks are the gateway's own. Anything from an agent goes through `visible` whole. */
export function visibleLines(text: string): string {
  return text.split("\n").map(visible).join("\n");
}

/** Rows in aligned columns, every cell made safe to print. */
export function table(rows: readonly (readonly string[])[]): string {
  const cells = rows.map((row) => row.map(visible));
  const widths = (cells[0] ?? []).map((_, column) =>
    cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0),
  );
  return cells
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}
