import { select } from "../host/selection";
import { VIEWS } from "../views/registry";
import type { View } from "../views/view";

const STEP_BY_KEY: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1 };

export function ViewTabs({ current }: { current: View }) {
  return (
    <div
      class="tabs"
      role="tablist"
      aria-label="Views"
      onKeyDown={(event) => {
        const step = STEP_BY_KEY[event.key];
        if (!step) return;
        const index = (VIEWS.indexOf(current) + step + VIEWS.length) % VIEWS.length;
        event.currentTarget.querySelectorAll("button")[index]?.focus();
        select({ view: VIEWS[index]?.id });
      }}
    >
      {VIEWS.map((view) => (
        <button
          key={view.id}
          type="button"
          role="tab"
          aria-selected={view === current}
          tabIndex={view === current ? 0 : -1}
          onClick={() => select({ view: view.id })}
        >
          {view.title}
        </button>
      ))}
    </div>
  );
}
