import { diffView } from "./diff/diff-view";
import { heatmapView } from "./heatmap/heatmap-view";
import { opsView } from "./ops/ops-view";
import type { View } from "./view";

/** In the order of the tabs. The first opens by default. */
export const VIEWS: [View, ...View[]] = [heatmapView, opsView, diffView];

export function viewById(id: string | undefined): View {
  return VIEWS.find((view) => view.id === id) ?? VIEWS[0];
}
