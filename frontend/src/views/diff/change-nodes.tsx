import type { Change } from "../../api/types";
import { CloseButton } from "../../components/controls";
import { selectOp } from "../../detail/selected-op";
import { select } from "../../host/selection";

/** The nodes on both sides of one change. Those that were timed open the detail panel. */
export function ChangeNodes({ change }: { change: Change }) {
  const side = (title: string, names: string[], timed: boolean) => (
    <div>
      <h3>{title}</h3>
      {names.length === 0 && <p class="hint">No node</p>}
      <ul class="names">
        {names.map((name) => (
          <li key={name}>
            {timed ? (
              <button type="button" class="link" onClick={() => selectOp({ name })}>
                {name}
              </button>
            ) : (
              name
            )}
          </li>
        ))}
      </ul>
    </div>
  );
  return (
    <section class="drawer change-nodes" aria-label="Selected change">
      <header>
        <span class={`badge ${change.status}`}>{change.kind}</span>
        <h2>{change.sentence}</h2>
        <CloseButton label="Close the change" onClick={() => select({ change: undefined })} />
      </header>
      <div class="sides">
        {side("Before", change.before, false)}
        {side("After", change.after, change.time_us !== null)}
      </div>
    </section>
  );
}
