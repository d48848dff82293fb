import type { ComponentChildren } from "preact";
import { comparing, type Sort, type SortValue } from "../lib/sort";

export interface Column<Row> {
  key: string;
  title: string;
  /** Defines the column, in its header's tooltip. */
  help?: string;
  /** The least width in pixels. */
  width: number;
  /** The column's part of any spare width. */
  grow?: number;
  numeric?: boolean;
  /** A narrow table drops columns, the highest number first. One with no number always shows. */
  dropOrder?: number;
  value(row: Row): SortValue;
  render?(row: Row): ComponentChildren;
}

export function columnsThatFit<Row>(columns: Column<Row>[], width: number): Column<Row>[] {
  const droppable = columns
    .filter((column) => column.dropOrder)
    .sort(comparing((column) => column.dropOrder ?? 0, true));
  let kept = columns;
  for (const column of droppable) {
    if (kept.reduce((sum, { width }) => sum + width, 0) <= width) break;
    kept = kept.filter((other) => other !== column);
  }
  return kept;
}

/** An unknown key leaves the rows in the server's order. */
export function rowOrder<Row>(columns: Column<Row>[], { key, descending }: Sort) {
  const column = columns.find((candidate) => candidate.key === key);
  return comparing<Row>((row) => column?.value(row) ?? null, descending);
}
