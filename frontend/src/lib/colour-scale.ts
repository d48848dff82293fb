/** Values to colours. Every ramp is ordered by lightness, so it reads without colour vision. */
import { lab } from "d3-color";
import { interpolateLab, piecewise } from "d3-interpolate";
import { scaleLinear, scaleLog, scaleSymlog } from "d3-scale";
import { interpolateInferno, interpolateRdBu, interpolateYlGnBu } from "d3-scale-chromatic";

export type Theme = "light" | "dark";
export type ScaleKind = "log" | "linear" | "ratio" | "magnitude" | "signed";

export interface ColourScale {
  /** Where a value lies along the ramp, from 0 to 1. */
  position(value: number): number;
  ramp(position: number): string;
  ticks: number[];
}

// Op times span many decades; past four, the ramp would be spent on ops that do not matter.
const LOG_SPAN = 1e4;
const RATIO_TICKS = [0.25, 0.5, 1, 2, 4];

// In both themes, the unremarkable end of a ramp is the one nearest the background.
const SEQUENTIAL: Record<Theme, ColourScale["ramp"]> = {
  light: (position) => interpolateYlGnBu(0.05 + 0.95 * position),
  dark: (position) => interpolateInferno(0.12 + 0.83 * position),
};
const DIVERGING: Record<Theme, ColourScale["ramp"]> = {
  light: (position) => interpolateRdBu(0.95 - 0.9 * position),
  dark: piecewise(interpolateLab, ["#a6d8ff", "#3d85c6", "#454545", "#cc6633", "#ffc699"]),
};

function positiveExtent(values: (number | null)[][]): [number, number] {
  let [low, high] = [Number.POSITIVE_INFINITY, 0];
  for (const value of values.flat()) {
    if (value === null || value <= 0) continue;
    low = Math.min(low, value);
    high = Math.max(high, value);
  }
  return high > 0 ? [low, high] : [1, 1];
}

export function colourScale(
  values: (number | null)[][],
  kind: ScaleKind,
  theme: Theme,
): ColourScale {
  if (kind === "ratio") {
    const position = scaleLog([0.25, 4], [0, 1]).clamp(true);
    return { position, ramp: DIVERGING[theme], ticks: RATIO_TICKS };
  }
  if (kind === "signed") {
    const [, high] = positiveExtent(values.map((row) => row.map((v) => v && Math.abs(v))));
    const position = scaleSymlog([-high, high], [0, 1]).constant(high / LOG_SPAN);
    return { position, ramp: DIVERGING[theme], ticks: [-high, 0, high] };
  }
  const ramp = SEQUENTIAL[theme];
  const [smallest, high] = positiveExtent(values);
  if (kind === "linear") {
    const position = scaleLinear([0, high], [0, 1]).clamp(true);
    return { position, ramp, ticks: position.ticks(3) };
  }
  // At least a decade, so that nearly equal values get nearly equal colours.
  const low = Math.min(high / 10, Math.max(smallest, kind === "log" ? high / LOG_SPAN : 0));
  const scale = scaleLog([low, high], [0, 1]).clamp(true);
  const ticks = [0, 1 / 3, 2 / 3, 1].map((at) => scale.invert(at));
  return { position: (value) => scale(Math.max(low, value)), ramp, ticks };
}

export function textColourOn(background: string): string {
  return lab(background).l > 52 ? "#000" : "#fff";
}

/** Okabe and Ito's colours, which stay apart for colour-blind readers. */
export const CATEGORIES = [
  "#56b4e9",
  "#e69f00",
  "#009e73",
  "#cc79a7",
  "#f0e442",
  "#0072b2",
  "#d55e00",
];
export const OTHER_CATEGORY = "#a6a6a6";
/** In neither theme's ramp. */
export const ALARM = "#ff2bd6";
