import { useMemo, useState } from "preact/hooks";
import { rowOrder } from "../../components/table-columns";
import { VirtualTable } from "../../components/virtual-table";
import { isSelectedOp, selectOp } from "../../detail/selected-op";
import type { Selection } from "../../lib/hash";
import { type OpLine, type OpNode, visibleLines } from "../../lib/op-tree";
import type { Sort } from "../../lib/sort";
import { opColumns } from "./op-columns";

interface Props {
  label: string;
  nodes: OpNode[];
  /** How many levels of groups start open. */
  openLevels?: number;
  sort: Sort;
  onSort(sort: Sort): void;
  selection: Selection;
}

/** Ops, flat or under folding groups. Activating an op opens the detail panel. */
export function OpTable({ label, nodes, openLevels = 0, sort, onSort, selection }: Props) {
  const [opened, setOpened] = useState<ReadonlyMap<string, boolean>>(new Map());
  const { key, descending } = sort;
  const columns = useMemo(() => opColumns(nodes), [nodes]);
  const lines = useMemo(
    () =>
      visibleLines(
        nodes,
        (node, depth) => opened.get(node.key) ?? depth < openLevels,
        rowOrder(columns, { key, descending }),
      ),
    [nodes, opened, openLevels, columns, key, descending],
  );
  return (
    <VirtualTable<OpLine>
      label={label}
      columns={columns}
      rows={lines}
      rowKey={(line) => line.key}
      sort={sort}
      onSort={onSort}
      outline={nodes.some((node) => !node.op) ? (line) => line : undefined}
      isSelected={({ op }) => op !== undefined && isSelectedOp(op, selection)}
      onActivate={(line) =>
        line.op ? selectOp(line.op) : setOpened(new Map(opened).set(line.key, !line.expanded))
      }
    />
  );
}
