import { render as mount } from "preact";
import { App } from "./app/app";

/** The text of styles/index.css, filled in by build.mjs. */
declare const BUNDLED_STYLES: string;

/** TensorBoard calls this once, in an empty frame. */
export function render(): void {
  const style = document.createElement("style");
  style.textContent = BUNDLED_STYLES;
  document.head.append(style);
  document.title = "OpTrace";
  document.documentElement.lang = "en";
  mount(<App />, document.body.appendChild(document.createElement("div")));
}
