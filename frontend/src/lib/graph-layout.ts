/** Places nested boxes. Each open scope is laid out alone, and is then one box of its parent. */
import { Graph, layout } from "@dagrejs/dagre";

export interface Point {
  x: number;
  y: number;
}

export interface Rect extends Point {
  width: number;
  height: number;
}

export interface LayoutRequest {
  boxes: { id: number; parent: number | null; width: number }[];
  edges: { from: number; to: number }[];
}

export interface GraphLayout {
  width: number;
  height: number;
  rects: Record<number, Rect>;
  /** In the order of the request's edges. */
  routes: Point[][];
}

const BOX_HEIGHT = 38;
const TITLE_HEIGHT = 22;
const GAP = 10;
const RANK_GAP = 20;
const ROW_WIDTH = 560;

export function layOutGraph({ boxes, edges }: LayoutRequest): GraphLayout {
  const rects: GraphLayout["rects"] = {};
  const routes: Point[][] = edges.map(() => []);

  /** Places the children of a box, relative to its contents' corner. */
  function measure(parent: number | null) {
    const children = boxes.filter((box) => box.parent === parent);
    if (children.length === 0) return null;
    const sized = children.map(({ id, width }) => {
      const inner = measure(id);
      const rect: Rect = inner
        ? {
            x: 0,
            y: 0,
            width: Math.max(width, inner.width + 2 * GAP),
            height: inner.height + TITLE_HEIGHT + GAP,
          }
        : { x: 0, y: 0, width, height: BOX_HEIGHT };
      rects[id] = rect;
      return { id, rect };
    });
    const ids = new Set(children.map(({ id }) => id));
    const own = edges
      .map((edge, index) => ({ ...edge, index }))
      .filter(({ from }) => ids.has(from));
    const linked = new Set(own.flatMap(({ from, to }) => [from, to]));

    const graph = new Graph().setGraph({ nodesep: GAP + 2, ranksep: RANK_GAP, edgesep: 6 });
    for (const { id, rect } of sized) if (linked.has(id)) graph.setNode(`${id}`, { ...rect });
    for (const { from, to } of own) graph.setEdge(`${from}`, `${to}`, {});
    let [width, height] = [0, 0];
    if (own.length > 0) {
      layout(graph);
      ({ width = 0, height = 0 } = graph.graph());
      for (const { from, to, index } of own) routes[index] = graph.edge(`${from}`, `${to}`).points;
    }

    // Dagre would put all the boxes without edges in one endless row.
    const limit = Math.max(width, ROW_WIDTH);
    let [x, y] = [0, height && height + GAP];
    for (const { id, rect } of sized) {
      if (linked.has(id)) {
        const centre = graph.node(`${id}`);
        Object.assign(rect, { x: centre.x - rect.width / 2, y: centre.y - rect.height / 2 });
        continue;
      }
      if (x > 0 && x + rect.width > limit) [x, y] = [0, height + GAP];
      Object.assign(rect, { x, y });
      x += rect.width + GAP;
      [width, height] = [Math.max(width, x - GAP), Math.max(height, y + rect.height)];
    }
    return { width, height };
  }

  function shift(parent: number | null, by: Point) {
    for (const { id } of boxes.filter((box) => box.parent === parent)) {
      const rect = rects[id] as Rect;
      rect.x += by.x;
      rect.y += by.y;
      edges.forEach(({ from }, index) => {
        if (from === id)
          routes[index] = (routes[index] ?? []).map(({ x, y }) => ({ x: x + by.x, y: y + by.y }));
      });
      shift(id, { x: rect.x + GAP, y: rect.y + TITLE_HEIGHT });
    }
  }

  const size = measure(null) ?? { width: 0, height: 0 };
  shift(null, { x: 0, y: 0 });
  return { ...size, rects, routes };
}
