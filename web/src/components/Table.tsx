import type { ComponentChildren } from "preact";

/** A table's column: its heading, and how to draw its cells. */
export interface Column<T> {
  title: string;
  cell: (row: T) => ComponentChildren;
  hint?: string;
  /** A "main" column takes the spare width. On a phone, it has a line to itself. */
  kind?: "main" | "number" | "select";
}

const MOST_NARROW_COLUMNS = 4;

/** A table that turns into stacked rows where it has too little room. */
export function Table<T>(props: {
  rows: T[];
  columns: Column<T>[];
  id: (row: T) => string | number;
}) {
  return (
    <table class={props.columns.length > MOST_NARROW_COLUMNS ? "wide" : undefined}>
      <thead>
        <tr>
          {props.columns.map(({ title, kind, hint }) => (
            <th scope="col" class={kind} title={hint}>
              {title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {props.rows.map((row) => (
          <tr key={props.id(row)}>
            {props.columns.map(({ title, kind, cell }) => (
              <td class={kind} data-title={title}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
