import { CATEGORIES, OTHER_CATEGORY } from "../../lib/colour-scale";

/** The parts of a step's wall time, bottom first. */
export const PARTS = [
  { key: "in_ops_us", title: "Ops", colour: CATEGORIES[0] as string },
  { key: "input_wait_us", title: "Waiting for input", colour: CATEGORIES[1] as string },
  { key: "preparing_us", title: "Tracing and compiling", colour: CATEGORIES[3] as string },
  { key: "outside_us", title: "Outside ops", colour: OTHER_CATEGORY },
] as const;

export type Split = Record<(typeof PARTS)[number]["key"] | "wall_us" | "op_us" | "busy_us", number>;

export interface Bar extends Split {
  from: number;
  to: number;
  flags: string[];
}

export interface Finding {
  kind: string;
  title: string;
  time_us: number;
  evidence: string;
  advice: string;
  link: Record<string, string>;
}

export interface Top {
  name: string;
  time_us: number;
  share: number;
}

export interface Overview {
  typical: (Split & { steps: number; warm: boolean; untraced_us: number | null }) | null;
  bars: Bar[];
  findings: Finding[];
  types: Top[];
  layers: Top[];
}
