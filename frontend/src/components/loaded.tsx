import type { ComponentChildren } from "preact";
import { RequestError } from "../api/client";
import type { Query } from "../api/use-query";

interface Props<T, P> {
  query: Query<T, P>;
  /** Gets the parameters that `data` answers, which lag behind the controls while loading. */
  children(data: T, params: P): ComponentChildren;
}

function advice(error: Error): string {
  const status = error instanceof RequestError ? error.status : null;
  if (status === null) return "Check that it is still running.";
  if (status >= 500) return "TensorBoard's log has the cause.";
  return "Change the selection, or reload the data.";
}

/** Shows a query's answer, its progress or its failure. */
export function Loaded<T, P>({ query: { answer, error, pending, retry }, children }: Props<T, P>) {
  return (
    <div class="loaded" aria-busy={pending}>
      {error && (
        <p class="notice warning failure" role="alert">
          <strong>{answer ? "Could not refresh. " : "Could not load. "}</strong>
          {error.message} {advice(error)}{" "}
          <button type="button" class="link" onClick={retry}>
            Try again
          </button>
        </p>
      )}
      {answer ? children(answer.data, answer.params) : !error && <p class="loading">Loading…</p>}
    </div>
  );
}
