import type { Figures } from "../../api/types";
import { PathText, ShareBar } from "../../components/cells";
import type { Column } from "../../components/table-columns";
import {
  type Formatter,
  formatByteRate,
  formatCount,
  formatFlopRate,
  formatTime,
  shortDevice,
} from "../../lib/format";
import type { OpNode } from "../../lib/op-tree";

export const DEFAULT_SORT = "-total_us";

const FORMATS: Partial<Record<keyof Figures, Formatter>> = {
  count: formatCount,
  flops_per_s: formatFlopRate,
  bytes_per_s: formatByteRate,
};

function figure(
  key: keyof Figures,
  title: string,
  help: string,
  dropOrder?: number,
): Column<OpNode> {
  const format = FORMATS[key] ?? formatTime;
  return {
    key,
    title,
    help,
    dropOrder,
    width: 78,
    numeric: true,
    value: ({ figures }) => figures[key],
    render: ({ figures }) => format(figures[key]),
  };
}

const ALWAYS: Column<OpNode>[] = [
  {
    key: "name",
    title: "Name",
    width: 340,
    grow: 5,
    value: ({ label }) => label,
    render: ({ label }) => <PathText text={label} />,
  },
  {
    key: "type",
    title: "Type",
    width: 160,
    grow: 4,
    dropOrder: 1,
    value: ({ op }) => op?.type ?? null,
  },
  {
    key: "layer",
    title: "Layer",
    width: 160,
    grow: 1.5,
    dropOrder: 9,
    value: ({ op }) => op?.layer ?? null,
    render: ({ op }) => op && <PathText text={op.layer} />,
  },
  { key: "phase", title: "Phase", width: 84, dropOrder: 7, value: ({ op }) => op?.phase ?? null },
  {
    key: "device",
    title: "Device",
    width: 76,
    dropOrder: 8,
    value: ({ op }) => (op ? shortDevice(op.device) : null),
  },
  figure("count", "Count", "Executions in the selected steps", 3),
  figure("mean_us", "Mean", "Time per execution", 4),
  figure("total_us", "Total", "Time in the selected steps; on an accelerator, its kernels' time"),
  {
    ...figure("share", "Share", "Part of the summed op time", 2),
    width: 124,
    render: ({ figures }) => <ShareBar share={figures.share} />,
  },
];

const WHEN_MEASURED = [
  {
    ...figure("flops_per_s", "FLOP/s", "Arithmetic, from the shapes, over the time", 5),
    width: 112,
  },
  { ...figure("bytes_per_s", "Bytes/s", "Inputs and outputs, over the time", 6.5), width: 88 },
  figure("launch_us", "Launch", "Host time spent launching kernels; not part of Total", 5),
  figure("copy_us", "Copies", "Time in copies between devices", 5),
  figure("pipeline_us", "tf.data", "Time on tf.data's own threads; not part of Total", 7.5),
];

/** Leaves out the kinds of time that none of these rows has. */
export function opColumns(nodes: OpNode[]): Column<OpNode>[] {
  return [...ALWAYS, ...WHEN_MEASURED.filter((column) => nodes.some((node) => column.value(node)))];
}
