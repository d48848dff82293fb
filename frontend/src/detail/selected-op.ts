/** The op that the detail panel shows. Any view can select one. */
import { select } from "../host/selection";
import type { Selection } from "../lib/hash";

/** One name can run in several functions and on several devices. */
interface OpIdentity {
  name: string;
  function?: string | null;
  device?: string;
}

export const NO_OP = { op: undefined, function: undefined, device: undefined };

export function selectOp(op: OpIdentity): void {
  select({ op: op.name, function: op.function ?? undefined, device: op.device });
}

export function isSelectedOp(op: OpIdentity, selection: Selection): boolean {
  return (
    op.name === selection.op &&
    (!selection.function || op.function === selection.function) &&
    (!selection.device || op.device === selection.device)
  );
}
