/**
 * Where a heatmap's parts go. The plot lies right of the row labels and below the column labels,
 * which stay put while it scrolls. "Plot" coordinates start at its visible top left corner.
 */
import { clamp, visibleIndices } from "../../lib/windowing";
import type { Viewport } from "../use-viewport";

export interface Cell {
  row: number;
  column: number;
}

export interface Axes {
  rows: string[];
  columns: string[];
  /** Columns that form a sequence, such as steps, shrink to fit and need not all be labelled. */
  sequential: boolean;
}

const CHARACTER_WIDTH = 6.8;
const ROW_FIGURE_WIDTH = 84;
const FLAT_LABEL_HEIGHT = 28;
const SLANTED_LABEL_HEIGHT = 124;
// Slanted labels lean past the last column.
const SLANT_OVERHANG = 90;

function widestLabel(labels: string[]): number {
  return labels.reduce((most, label) => Math.max(most, label.length), 0) * CHARACTER_WIDTH + 12;
}

export function layOut({ rows, columns, sequential }: Axes, viewport: Viewport) {
  const left = Math.round(clamp(widestLabel(rows) + ROW_FIGURE_WIDTH, 130, viewport.width * 0.36));
  const labelWidth = widestLabel(columns);
  const room = viewport.width - left;
  const slanted = !sequential && labelWidth > Math.min(room / columns.length, 220);
  const overhang = slanted ? SLANT_OVERHANG : 0;
  const top = slanted ? Math.min(SLANTED_LABEL_HEIGHT, labelWidth * 0.75 + 16) : FLAT_LABEL_HEIGHT;
  const plotHeight = Math.max(0, viewport.height - top);
  const cellWidth = clamp((room - overhang) / columns.length, sequential ? 0.5 : 20, 220);
  const cellHeight = clamp(Math.floor(plotHeight / rows.length), 20, 32);
  return {
    left,
    top,
    slanted,
    cellWidth,
    cellHeight,
    plotWidth: Math.max(0, room),
    plotHeight,
    contentWidth: Math.floor(left + columns.length * cellWidth + overhang),
    contentHeight: top + rows.length * cellHeight,
    /** Every so many columns carry a label. */
    labelStride: sequential ? Math.ceil((labelWidth + 12) / cellWidth) : 1,
    visibleRows: visibleIndices(viewport.top, plotHeight, cellHeight, rows.length),
    visibleColumns: visibleIndices(viewport.left, room, cellWidth, columns.length),
    plotX: (column: number) => column * cellWidth - viewport.left,
    plotY: (row: number) => row * cellHeight - viewport.top,
    cellAt(plotX: number, plotY: number): Cell | null {
      const row = Math.floor((plotY + viewport.top) / cellHeight);
      const column = Math.floor((plotX + viewport.left) / cellWidth);
      const inside = row >= 0 && row < rows.length && column >= 0 && column < columns.length;
      return inside ? { row, column } : null;
    },
  };
}

export type Layout = ReturnType<typeof layOut>;
