/** Labelled form controls, all native underneath so that keyboards and screen readers work. */
import { useEffect, useId, useRef, useState } from "preact/hooks";
import { type Params, routeUrl } from "../api/client";

interface ControlProps<T> {
  label: string;
  value: T;
  onChange(value: T): void;
}

export function Dropdown(
  props: ControlProps<string> & { options: [value: string, text: string][] },
) {
  const id = useId();
  return (
    <div class="field">
      <label class="label" for={id}>
        {props.label}
      </label>
      <select
        id={id}
        value={props.value}
        onChange={(event) => props.onChange(event.currentTarget.value)}
      >
        {props.options.map(([value, text]) => (
          <option key={value} value={value}>
            {text}
          </option>
        ))}
      </select>
    </div>
  );
}

export function Segmented<T extends string>(
  props: ControlProps<T> & { options: Partial<Record<T, string>> },
) {
  const name = useId();
  return (
    <fieldset class="field">
      <legend class="label">{props.label}</legend>
      <div class="segmented">
        {(Object.keys(props.options) as T[]).map((value) => (
          <label key={value}>
            <input
              type="radio"
              name={name}
              checked={value === props.value}
              onChange={() => props.onChange(value)}
            />
            {props.options[value]}
          </label>
        ))}
      </div>
    </fieldset>
  );
}

const TYPING_PAUSE_MS = 150;

/** Reports its text once typing pauses, since each report may cost a request. */
export function SearchBox({
  label,
  value,
  onChange,
  hint,
}: ControlProps<string> & { hint: string }) {
  const [draft, setDraft] = useState<string | null>(null);
  const timer = useRef(0);
  useEffect(() => () => clearTimeout(timer.current), []);
  return (
    <label class="field search">
      <span class="label">{label}</span>
      <input
        type="search"
        placeholder={hint}
        value={draft ?? value}
        onInput={({ currentTarget: { value: text } }) => {
          setDraft(text);
          clearTimeout(timer.current);
          timer.current = window.setTimeout(() => {
            onChange(text);
            setDraft(null);
          }, TYPING_PAUSE_MS);
        }}
      />
    </label>
  );
}

export function CloseButton({ label, onClick }: { label: string; onClick(): void }) {
  return (
    <button type="button" class="close" aria-label={label} title={label} onClick={onClick}>
      ×
    </button>
  );
}

/** `route` is also the name of the saved file. */
export function Download(props: { route: string; params: Params; children?: string }) {
  return (
    <a class="button trailing" href={routeUrl(props.route, props.params)} download={props.route}>
      {props.children ?? (
        <span>
          <span class="if-wide">Download </span>CSV
        </span>
      )}
    </a>
  );
}

export function NumberField(props: ControlProps<number | undefined> & { hint: string }) {
  return (
    <label class="field number">
      <span class="label">{props.label}</span>
      <input
        // Uncontrolled, so that a reload does not erase a half-typed number.
        ref={(input) => {
          if (input && input !== document.activeElement) input.value = `${props.value ?? ""}`;
        }}
        type="number"
        placeholder={props.hint}
        onChange={({ currentTarget: { value } }) => props.onChange(value ? +value : undefined)}
      />
    </label>
  );
}
