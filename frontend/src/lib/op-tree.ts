/** Ops arranged under their groups, as the rows of a folding table. */
import type { Figures, GroupRow, OpRow } from "../api/types";

export interface OpNode {
  key: string;
  label: string;
  figures: Figures;
  /** Set on ops; a group has children instead. */
  op?: OpRow;
  children: OpNode[];
}

export interface OpLine extends OpNode {
  depth: number;
  expanded?: boolean;
}

export type Grouping = "type" | "layer" | "phase" | "device";

export function opNode(op: OpRow): OpNode {
  const key = JSON.stringify([op.name, op.type, op.function, op.device, op.phase, op.pipeline]);
  return { key, label: op.name, figures: op, op, children: [] };
}

function addMeasured(a: number | null, b: number | null): number | null {
  return a === null && b === null ? null : (a ?? 0) + (b ?? 0);
}

function addFigures(a: Figures, b: Figures): Figures {
  const count = a.count + b.count;
  const total_us = addMeasured(a.total_us, b.total_us);
  return {
    count,
    total_us,
    mean_us: total_us === null || count === 0 ? null : total_us / count,
    share: addMeasured(a.share, b.share),
    launch_us: addMeasured(a.launch_us, b.launch_us),
    copy_us: addMeasured(a.copy_us, b.copy_us),
    pipeline_us: addMeasured(a.pipeline_us, b.pipeline_us),
    // A rate is over the ops whose cost is known, which two groups' sums no longer tell.
    flops_per_s: null,
    bytes_per_s: null,
  };
}

/** Layers nest by their paths, and each includes those inside it. Other groups are flat. */
export function buildOpTree(groups: GroupRow[], ops: OpRow[], grouping: Grouping): OpNode[] {
  const roots: OpNode[] = [];
  const nodes = new Map<string, OpNode>();
  for (const group of groups) {
    const path = grouping === "layer" ? group.name.split("/") : [group.name];
    let siblings = roots;
    path.forEach((label, depth) => {
      const key = path.slice(0, depth + 1).join("/");
      let node = nodes.get(key);
      if (node) {
        node.figures = addFigures(node.figures, group);
      } else {
        node = { key, label, figures: group, children: [] };
        nodes.set(key, node);
        siblings.push(node);
      }
      siblings = node.children;
    });
  }
  for (const op of ops) {
    (nodes.get(op[grouping])?.children ?? roots).push(opNode(op));
  }
  return roots;
}

/** The lines on show: siblings in order, each open group followed by its children. */
export function visibleLines(
  roots: OpNode[],
  isOpen: (node: OpNode, depth: number) => boolean,
  compare: (a: OpNode, b: OpNode) => number,
): OpLine[] {
  const lines: OpLine[] = [];
  const visit = (siblings: OpNode[], depth: number) => {
    for (const node of [...siblings].sort(compare)) {
      const expanded = node.op ? undefined : isOpen(node, depth);
      lines.push({ ...node, depth, expanded });
      if (expanded) visit(node.children, depth + 1);
    }
  };
  visit(roots, 0);
  return lines;
}
