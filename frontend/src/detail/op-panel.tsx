import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { RequestError } from "../api/client";
import type { OpDetail, OpRow, Scope } from "../api/types";
import { useQuery } from "../api/use-query";
import { CloseButton } from "../components/controls";
import { type Fact, FactList } from "../components/fact-list";
import { Loaded } from "../components/loaded";
import { select } from "../host/selection";
import {
  formatBytes,
  formatCount,
  formatFlops,
  formatShare,
  formatTime,
  shortDevice,
} from "../lib/format";
import type { Selection } from "../lib/hash";
import { VIEWS } from "../views/registry";
import type { View } from "../views/view";
import { NO_OP } from "./selected-op";
import { StepSeries } from "./step-series";

interface Props {
  name: string;
  scope: Scope;
  selection: Selection;
  view: View;
}

function closeOnEscape(event: KeyboardEvent) {
  // In a search box, Escape clears the text.
  const typing = event.target instanceof HTMLInputElement && event.target.type === "search";
  if (event.key === "Escape" && !typing) select(NO_OP);
}

export function OpPanel({ name, scope, selection, view }: Props) {
  const query = useQuery<OpDetail>("op", {
    ...scope,
    name,
    function: selection.function,
    device: selection.device,
  });
  useEffect(() => {
    document.addEventListener("keydown", closeOnEscape);
    return () => document.removeEventListener("keydown", closeOnEscape);
  }, []);
  const neverRan = query.error instanceof RequestError && query.error.status === 404;
  return (
    <aside class="op-panel" aria-label="Op details">
      <header>
        <h2>{name}</h2>
        <CloseButton label="Close the op's details" onClick={() => select(NO_OP)} />
      </header>
      {neverRan ? (
        <p class="hint">No op of this name was timed in the selected steps.</p>
      ) : (
        <Loaded query={query}>{(detail) => <Details detail={detail} view={view} />}</Loaded>
      )}
    </aside>
  );
}

function identity(op: OpRow): Fact[] {
  return [
    ["Type", op.type],
    ["Layer", op.layer],
    ["Phase", op.phase],
    ["Device", shortDevice(op.device)],
    ["Function", op.function],
  ];
}

function figures(op: OpRow): Fact[] {
  return [
    ["Total", !op.pipeline && formatTime(op.total_us)],
    ["Share", !op.pipeline && formatShare(op.share)],
    ["On tf.data's threads", op.pipeline && formatTime(op.pipeline_us)],
    ["Executions", formatCount(op.count)],
    ["Mean", !op.pipeline && formatTime(op.mean_us)],
    ["Launch", Boolean(op.launch_us) && formatTime(op.launch_us)],
    ["Copies", Boolean(op.copy_us) && formatTime(op.copy_us)],
    ["Arithmetic", op.flops !== null && formatFlops(op.flops)],
    ["Bytes moved", op.bytes !== null && formatBytes(op.bytes)],
  ];
}

function Details({ detail, view }: { detail: OpDetail; view: View }) {
  const { op, series, kernels } = detail;
  const attributes = Object.entries(detail.attributes ?? {});
  return (
    <>
      <FactList facts={identity(op)} />
      <nav aria-label="This op in other views">
        {VIEWS.map((other) => {
          const keys = other !== view && other.locate(detail);
          return (
            keys && (
              <button
                key={other.id}
                type="button"
                class="button"
                onClick={() => select({ ...keys, view: other.id })}
              >
                Show in {other.title}
              </button>
            )
          );
        })}
      </nav>
      <Part title="In the selected steps">
        <FactList facts={figures(op)} />
        {!op.pipeline && series.length > 1 && <StepSeries series={series} />}
      </Part>
      {kernels.length > 0 && (
        <Part title="Kernels">
          <ul class="names">
            {kernels.map(({ name, count, total_us }) => (
              <li key={name}>
                {name}{" "}
                <span class="hint">
                  {formatCount(count)}×, {formatTime(total_us)}
                </span>
              </li>
            ))}
          </ul>
        </Part>
      )}
      <Lines
        title="Source, innermost first"
        lines={detail.source?.map(({ file, line, function: name }) => `${file}:${line} in ${name}`)}
      />
      <Lines title="Input shapes" lines={detail.shapes} />
      <Lines title="Inputs" lines={detail.inputs} />
      {attributes.length > 0 && (
        <Part title="Attributes">
          <FactList facts={attributes} />
        </Part>
      )}
    </>
  );
}

function Part({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <section>
      <h3>{title}</h3>
      {children}
    </section>
  );
}

function Lines({ title, lines }: { title: string; lines: string[] | null | undefined }) {
  if (!lines?.length) return null;
  return (
    <Part title={title}>
      <ul class="names">
        {lines.map((line, index) => (
          <li key={index}>{line}</li>
        ))}
      </ul>
    </Part>
  );
}
