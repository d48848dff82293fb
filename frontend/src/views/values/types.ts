import type { Frame, Heatmap } from "../../api/types";

export interface TensorRow {
  name: string;
  type: string;
  dtype: string;
  layer: string;
  phase: string;
  replica: number;
  status: "finite" | "non-finite" | "not run" | "not checked";
  runs: number | null;
  nan: number | null;
  inf: number | null;
  min: number | null;
  max: number | null;
  mean: number | null;
  l2: number | null;
  zero_share: number | null;
  first_bad_turn: number | null;
  value: unknown;
  worker?: string | null;
}

export interface Origin extends TensorRow {
  step: number;
  cause: string;
  sentence: string;
  inputs: TensorRow[];
  source: Frame[];
  graph: string | null;
}

export interface Values {
  status: "finite" | "non-finite" | "not checked";
  first_non_finite: Origin | null;
  masked: Origin[];
  steps: number;
  checked_tensors: number;
  unchecked_tensors: number;
  only_probes: boolean;
  heatmap: Pick<Heatmap, "rows" | "columns" | "values" | "notes"> & { non_finite: number[][] };
}
