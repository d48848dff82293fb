import { ALARM, type ColourScale, textColourOn } from "../../lib/colour-scale";
import type { Formatter } from "../../lib/format";
import type { Layout } from "./layout";

export interface Painting {
  values: (number | null)[][];
  scale: ColourScale;
  format: Formatter;
  /** A cell whose count here is not zero is painted as not finite, whatever its value. */
  faults?: number[][];
}

const WIDTH_FOR_FIGURES = 54;
const WIDTH_FOR_GAPS = 8;

/** Paints the cells in view. A cell with no value stays clear, showing the hatching behind. */
export function paintCells(canvas: HTMLCanvasElement, layout: Layout, painting: Painting): void {
  const { cellWidth, cellHeight, plotX, plotY } = layout;
  const density = window.devicePixelRatio;
  const toDevice = (pixels: number) => Math.round(pixels * density);
  canvas.width = toDevice(layout.plotWidth);
  canvas.height = toDevice(layout.plotHeight);
  const context = canvas.getContext("2d");
  if (!context) return;
  const style = getComputedStyle(canvas);
  context.font = `${11 * density}px ${style.fontFamily}`;
  context.textAlign = "center";
  context.textBaseline = "middle";
  const gapColour = style.getPropertyValue("--background");
  const gap = toDevice(1);
  const longest = Math.max(...painting.scale.ticks.map((tick) => painting.format(tick).length));
  const figureWidth = Math.max(WIDTH_FOR_FIGURES, 7 * longest);

  for (const row of layout.visibleRows) {
    const top = toDevice(plotY(row));
    const height = toDevice(plotY(row + 1)) - top;
    for (const column of layout.visibleColumns) {
      const value = painting.values[row]?.[column] ?? null;
      const isFaulty = Boolean(painting.faults?.[row]?.[column]);
      if (value === null && !isFaulty) continue;
      // Edges snap to device pixels, or thin columns would blur into stripes.
      const left = toDevice(plotX(column));
      const width = Math.max(1, toDevice(plotX(column + 1)) - left);
      const colour = isFaulty ? ALARM : painting.scale.ramp(painting.scale.position(value ?? 0));
      context.fillStyle = colour;
      context.fillRect(left, top, width, height);
      if (cellWidth >= figureWidth) {
        context.fillStyle = textColourOn(colour);
        context.fillText(
          isFaulty ? "NaN/Inf" : painting.format(value),
          left + width / 2,
          top + height / 2,
        );
      }
    }
  }

  context.fillStyle = gapColour;
  for (const row of layout.visibleRows) {
    context.fillRect(0, toDevice(plotY(row) + cellHeight) - gap, canvas.width, gap);
  }
  for (const column of cellWidth >= WIDTH_FOR_GAPS ? layout.visibleColumns : []) {
    context.fillRect(toDevice(plotX(column + 1)) - gap, 0, gap, canvas.height);
  }
}
