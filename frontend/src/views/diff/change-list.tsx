import { useMemo, useState } from "preact/hooks";
import type { Change } from "../../api/types";
import { PathText } from "../../components/cells";
import { SearchBox, Segmented } from "../../components/controls";
import { Message } from "../../components/message";
import { type Column, rowOrder } from "../../components/table-columns";
import { VirtualTable } from "../../components/virtual-table";
import { select } from "../../host/selection";
import { formatCount, formatTime } from "../../lib/format";
import { oneOf, type Selection } from "../../lib/hash";
import type { Sort } from "../../lib/sort";
import { ChangeNodes } from "./change-nodes";

const STATUSES = { all: "All", removed: "Removed", added: "Added", changed: "Changed" };

function mainNode({ before, after }: Change): string {
  return after[0] ?? before[0] ?? "";
}

const COLUMNS: Column<Change>[] = [
  {
    key: "status",
    title: "Status",
    width: 82,
    value: ({ status }) => status,
    render: ({ status }) => <span class={`badge ${status}`}>{status}</span>,
  },
  {
    key: "node",
    title: "Node",
    width: 180,
    grow: 1,
    value: mainNode,
    render: (change) => <PathText text={mainNode(change)} />,
  },
  { key: "kind", title: "Kind", width: 100, dropOrder: 2, value: ({ kind }) => kind },
  {
    key: "sentence",
    title: "What happened",
    width: 220,
    grow: 1.2,
    dropOrder: 1,
    value: ({ sentence }) => sentence,
  },
  {
    key: "time",
    title: "Time / step",
    help: "Mean time per step of what the nodes became",
    width: 96,
    numeric: true,
    value: ({ time_us }) => time_us,
    render: ({ time_us }) => formatTime(time_us),
  },
];

function mentions(change: Change, text: string): boolean {
  const wanted = text.toLowerCase();
  return [...change.before, ...change.after, change.kind, change.sentence].some((field) =>
    field.toLowerCase().includes(wanted),
  );
}

export function ChangeList({ changes, selection }: { changes: Change[]; selection: Selection }) {
  const [sort, setSort] = useState<Sort>({ key: "time", descending: true });
  const status = oneOf(selection.status, STATUSES);
  const search = selection.node ?? "";
  const found = useMemo(
    () => changes.filter((change) => mentions(change, search)),
    [changes, search],
  );
  const withStatus = (wanted: string) =>
    found.filter((change) => wanted === "all" || change.status === wanted);
  const rows = withStatus(status).sort(rowOrder(COLUMNS, sort));
  const selected = changes.find(({ id }) => `${id}` === selection.change);
  const statusesWithCounts = Object.entries(STATUSES).map(([key, title]) => [
    key,
    `${title} ${formatCount(withStatus(key).length)}`,
  ]);
  return (
    <section class="changes">
      <div class="toolbar">
        <SearchBox
          label="Search"
          hint="Node, op type or kind"
          value={search}
          onChange={(node) => select({ node })}
        />
        <Segmented
          label="Changes"
          value={status}
          options={Object.fromEntries(statusesWithCounts)}
          onChange={(status) => select({ status })}
        />
      </div>
      {rows.length === 0 ? (
        <NoChanges filtered={changes.length > 0} />
      ) : (
        <VirtualTable
          label="Changes"
          columns={COLUMNS}
          rows={rows}
          rowKey={({ id }) => id}
          sort={sort}
          onSort={setSort}
          isSelected={(change) => change === selected}
          onActivate={({ id }) => select({ change: `${id}` })}
        />
      )}
      {selected && <ChangeNodes change={selected} />}
    </section>
  );
}

function NoChanges({ filtered }: { filtered: boolean }) {
  return filtered ? (
    <Message title="No change matches">
      <p>A node that the optimizer left as it was is not listed.</p>
      <button
        type="button"
        class="button"
        onClick={() => select({ node: undefined, status: undefined })}
      >
        Show all changes
      </button>
    </Message>
  ) : (
    <Message title="No changes to list">
      <p>The optimizer left this graph as it was, or only one side of it was recorded.</p>
    </Message>
  );
}
