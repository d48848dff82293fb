import { createContext } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import type { Theme } from "../lib/colour-scale";

/** For what is painted on a canvas. Everything else takes its colours from styles/theme.css. */
export const CurrentTheme = createContext<Theme>("light");

function hostTheme(): Theme {
  const dark =
    window.parent === window
      ? matchMedia("(prefers-color-scheme: dark)").matches
      : window.parent.document.body.classList.contains("dark-mode");
  return dark ? "dark" : "light";
}

/** Follows TensorBoard's theme, which it announces only by a class on its body. */
export function useHostTheme(): Theme {
  const [theme, setTheme] = useState(hostTheme);
  useLayoutEffect(() => {
    const observer = new MutationObserver(() => setTheme(hostTheme()));
    observer.observe(window.parent.document.body, { attributeFilter: ["class"] });
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
  }, [theme]);
  return theme;
}
