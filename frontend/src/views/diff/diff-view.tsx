import type { Diff, Graph } from "../../api/types";
import { useQuery } from "../../api/use-query";
import { Dropdown } from "../../components/controls";
import { Loaded } from "../../components/loaded";
import { Message } from "../../components/message";
import { select } from "../../host/selection";
import { formatCount } from "../../lib/format";
import type { View, ViewProps } from "../view";
import { ChangeList } from "./change-list";
import { OpTypeCounts } from "./op-type-counts";

const NO_FILTER = { change: undefined, node: undefined, status: undefined };

export const diffView: View = {
  id: "diff",
  title: "Graph diff",
  Component: DiffView,
  needsSteps: false,
  recordingKeys: ["graph", ...Object.keys(NO_FILTER)],
  locate: ({ op, graph }) => (graph ? { ...NO_FILTER, graph, node: op.name } : null),
};

const SOURCES: Record<Graph["source"], string> = {
  runtime: "The graph that ran",
  replayed: "Replayed: the optimizer was run again, so this may differ from what ran",
  file: "Read from a file",
};

function DiffView(props: ViewProps) {
  const query = useQuery<Graph[]>("graphs", props.scope);
  return (
    <Loaded query={query}>
      {(graphs) => {
        const graph = graphs.find(({ key }) => key === props.selection.graph) ?? graphs[0];
        return graph ? <GraphDiff {...props} graphs={graphs} graph={graph} /> : <NoGraphs />;
      }}
    </Loaded>
  );
}

function GraphDiff({
  scope,
  selection,
  graphs,
  graph,
}: ViewProps & { graphs: Graph[]; graph: Graph }) {
  const query = useQuery<Diff>("diff", { ...scope, graph: graph.key });
  return (
    <>
      <div class="toolbar">
        <Dropdown
          label="Graph"
          value={graph.key}
          options={graphs.map((option, index) => [
            option.key,
            // A retraced function has several graphs under one name.
            graphs.length > 1 ? `${index + 1}. ${option.function}` : option.function,
          ])}
          onChange={(key) => select({ ...NO_FILTER, graph: key })}
        />
        <div class="field">
          <span class="label">Nodes before and after</span>
          <span class="headline">
            {formatCount(graph.before_nodes)} → {formatCount(graph.after_nodes)}
          </span>
        </div>
        <span class={`badge source ${graph.source}`}>{SOURCES[graph.source]}</span>
        {graph.compile_mode && <span class="badge source">Compile mode: {graph.compile_mode}</span>}
      </div>
      {graph.signature && (
        <p class="hint signature" title={graph.signature}>
          Traced for <code>{graph.signature}</code>
        </p>
      )}
      {graph.note && <p class="notice info">{graph.note}</p>}
      <Loaded query={query}>
        {(diff) => (
          <div class="diff">
            <OpTypeCounts counts={diff.op_types} />
            <ChangeList changes={diff.changes} selection={selection} />
          </div>
        )}
      </Loaded>
    </>
  );
}

function NoGraphs() {
  return (
    <Message title="This recording has no graphs">
      <p>
        Eager code has no graph to optimize. Wrap the step in <code>tf.function</code>, or compile
        the Keras model without <code>run_eagerly=True</code>. With a <code>Session</code>, pass{" "}
        <code>graph=</code> to <code>tb_optrace.summary.run_metadata</code>.
      </p>
    </Message>
  );
}
