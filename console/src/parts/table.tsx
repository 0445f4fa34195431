import type { ReactNode } from "react";

interface Column<Row> {
  title: string;
  cell(row: Row): ReactNode;
  isNumber?: boolean;
}

/** On a phone each row folds into a block, with its cells named. */
export function Table<Row>({
  columns,
  rows,
  keyOf,
}: {
  columns: Column<Row>[];
  rows: readonly Row[];
  keyOf(row: Row): string | number;
}): ReactNode {
  return (
    <table data-folds={columns.length > 3}>
      <thead>
        <tr>
          {columns.map(({ title, isNumber }) => (
            <th key={title} scope="col" data-number={isNumber}>
              {title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={keyOf(row)}>
            {columns.map(({ title, cell, isNumber }) => (
              <td key={title} data-title={title} data-number={isNumber}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
