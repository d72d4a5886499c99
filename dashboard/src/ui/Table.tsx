import type { ReactNode } from "react";

export type Columns<Row> = Record<string, (row: Row) => ReactNode>;

interface Props<Row> {
  rows: Row[];
  columns: Columns<Row>;
  keyOf: (row: Row) => string;
  /** What stands above a column, if not its name. */
  headings?: Record<string, ReactNode>;
  /** Its cells speak for themselves, so a card sets them in a line without their headings. */
  brief?: boolean;
}

/** On a phone each row becomes a card. A column named "Actions" shows no heading. */
export function Table<Row>({ rows, columns, keyOf, headings, brief }: Props<Row>) {
  const entries = Object.entries(columns);
  return (
    <div className={brief ? "table brief" : "table"}>
      <table>
        <thead>
          <tr>
            {entries.map(([name]) => (
              <th key={name}>
                {headings?.[name] ?? <span className={name === "Actions" ? "unseen" : undefined}>{name}</span>}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {entries.map(([name, cell]) => (
                <td key={name} data-name={name}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
