import type { GraphLayout } from "../../lib/graph-layout";

const SVG = "http://www.w3.org/2000/svg";
const MARGIN = 30;

function element(name: string, attributes: Record<string, string | number>): SVGElement {
  const made = document.createElementNS(SVG, name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, `${value}`);
  return made;
}

/** Saves the whole of each pane's picture, side by side, whatever part is in view. */
export function exportSvg(
  panes: Element[],
  layout: GraphLayout,
  ink: { paper: string; text: string },
) {
  const pitch = layout.width + 2 * MARGIN;
  const size = { width: pitch * panes.length, height: layout.height + 2 * MARGIN };
  const svg = element("svg", size);
  svg.append(element("rect", { ...size, fill: ink.paper }));
  panes.forEach((pane, index) => {
    const group = element("g", { transform: `translate(${index * pitch + MARGIN},${MARGIN})` });
    const title = element("text", { y: -10, fill: ink.text, "font-family": "sans-serif" });
    title.textContent = pane.querySelector("h3")?.textContent ?? "";
    group.append(
      title,
      ...[...pane.querySelectorAll(".picture")].map((each) => each.cloneNode(true)),
    );
    svg.append(group);
  });
  const link = document.createElement("a");
  const text = new XMLSerializer().serializeToString(svg);
  link.href = URL.createObjectURL(new Blob([text], { type: "image/svg+xml" }));
  link.download = "graph.svg";
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href));
}
