import { type LayoutRequest, layOutGraph } from "../../lib/graph-layout";

self.onmessage = ({ data }: MessageEvent<LayoutRequest>) => self.postMessage(layOutGraph(data));
