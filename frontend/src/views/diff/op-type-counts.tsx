import { useState } from "preact/hooks";
import type { OpTypeCount } from "../../api/types";
import { type Column, rowOrder } from "../../components/table-columns";
import { VirtualTable } from "../../components/virtual-table";
import { formatChange, formatCount } from "../../lib/format";
import type { Sort } from "../../lib/sort";

function countColumn(key: "before" | "after", title: string): Column<OpTypeCount> {
  return {
    key,
    title,
    width: 64,
    numeric: true,
    value: (row) => row[key],
    render: (row) => formatCount(row[key]),
  };
}

const COLUMNS: Column<OpTypeCount>[] = [
  { key: "type", title: "Op type", width: 110, grow: 1, value: ({ type }) => type },
  countColumn("before", "Before"),
  countColumn("after", "After"),
  {
    key: "change",
    title: "Change",
    help: "Sorts by the size of the change, whichever its sign",
    width: 76,
    numeric: true,
    value: ({ before, after }) => Math.abs(after - before),
    render: ({ before, after }) => (
      <span class={after === before ? "hint" : after > before ? "added" : "removed"}>
        {formatChange(after - before)}
      </span>
    ),
  },
];

export function OpTypeCounts({ counts }: { counts: OpTypeCount[] }) {
  const [sort, setSort] = useState<Sort>({ key: "change", descending: true });
  return (
    <section class="op-type-counts">
      <VirtualTable
        label="Nodes by op type"
        columns={COLUMNS}
        rows={[...counts].sort(rowOrder(COLUMNS, sort))}
        rowKey={({ type }) => type}
        sort={sort}
        onSort={setSort}
      />
    </section>
  );
}
