/** The selection lives in TensorBoard's URL, so that a link or a page reload restores it. */
import { useLayoutEffect, useState } from "preact/hooks";
import { readSelection, type Selection, writeSelection } from "../lib/hash";

const host = window.parent;
const CHANGED = "optrace-selection";

function hostUrlWith(changes: Selection): string {
  const url = new URL(host.location.href);
  url.hash = writeSelection(url.hash, { ...readSelection(url.hash), ...changes });
  return url.href;
}

/** Sets some keys; `undefined` clears one. Only a change of view is a stop for the Back button. */
export function select(changes: Selection): void {
  const movesView = "view" in changes && changes.view !== readSelection(host.location.hash).view;
  host.history[movesView ? "pushState" : "replaceState"](
    host.history.state,
    "",
    hostUrlWith(changes),
  );
  window.dispatchEvent(new Event(CHANGED));
}

export function useSelection(): Selection {
  const [hash, setHash] = useState(host.location.hash);
  useLayoutEffect(() => {
    const refresh = () => setHash(host.location.hash);
    window.addEventListener(CHANGED, refresh);
    host.addEventListener("hashchange", refresh);
    return () => {
      window.removeEventListener(CHANGED, refresh);
      host.removeEventListener("hashchange", refresh);
    };
  }, []);
  return readSelection(hash);
}
