import type { ComponentChildren } from "preact";

/** Stands where data would be: the title says what is missing, the body why and what to do. */
export function Message({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <div class="message" role="status">
      <h2>{title}</h2>
      {children}
    </div>
  );
}
