/** The answers of the routes about graphs. */
import type { Frame } from "./types";

export type Side = "before" | "after";

export interface Graph {
  key: string;
  function: string;
  source: "runtime" | "replayed" | "file";
  signature: string | null;
  compile_mode: "graph" | "xla" | "watch";
  before_nodes: number;
  after_nodes: number;
  note: string | null;
}

export interface OpTypeCount {
  type: string;
  before: number;
  after: number;
}

export interface Change {
  id: number;
  kind: string;
  status: "removed" | "added" | "changed";
  before: string[];
  after: string[];
  sentence: string;
  detail: string;
  time_us: number | null;
}

export interface ChangeGroup {
  kind: string;
  sentence: string;
  count: number;
  time_us: number | null;
  changes: number[];
}

export interface Changes {
  before_nodes: number;
  after_nodes: number;
  explained: number | null;
  op_types: OpTypeCount[];
  groups: ChangeGroup[];
  changes: Change[];
}

export interface Diff extends Graph, Changes {
  settings: Record<string, unknown>;
  subgraphs: Subgraph[];
}

export interface InnerNode {
  name: string;
  type: string;
  origins: string[];
  time_us: number | null;
}

export interface BoundaryTensor {
  name: string;
  dtype: string | null;
  shape: (number | null)[] | null;
}

export interface Subgraph {
  name: string;
  type: string;
  executor: string;
  nodes: InnerNode[];
  inputs: BoundaryTensor[];
  outputs: BoundaryTensor[];
  outside: InnerNode[];
  attributes: Record<string, string>;
  time_us: number | null;
}

export interface GraphNode {
  name: string;
  type: string;
  side: Side;
  device: string | null;
  time_us: number | null;
  attributes: Record<string, string>;
  inputs: string[];
  source: Frame[];
  change: Change | null;
  origins: { name: string; type: string; source: Frame[] }[];
  results: { name: string; type: string; time_us: number | null }[];
  subgraph: Subgraph | null;
}

export interface BoxSide {
  nodes: number;
  name: string | null;
  type: string | null;
  devices: string[];
}

export interface Box {
  id: number;
  parent: number | null;
  label: string;
  is_scope: boolean;
  open: boolean;
  focused: boolean;
  before: BoxSide | null;
  after: BoxSide | null;
  removed: number;
  added: number;
  changed: number;
  change: number | null;
  time_us: number | null;
}

export interface Edge {
  from: number;
  to: number;
  before: boolean;
  after: boolean;
}

export interface Drawing {
  boxes: Box[];
  edges: Edge[];
  open: number[];
  left_out: number;
}

export interface Replay {
  status: "idle" | "running" | "done" | "failed" | "unavailable";
  done: number;
  total: number;
  message: string;
  agreement: number | null;
  /** By change id. */
  passes: (string | null)[] | null;
}
