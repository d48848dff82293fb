/** A sortable table or tree of any length: only the rows in view are in the document. */
import { useId, useLayoutEffect, useState } from "preact/hooks";
import type { Sort } from "../lib/sort";
import { clamp, scrollToReveal, visibleIndices } from "../lib/windowing";
import { type Column, columnsThatFit } from "./table-columns";
import { useViewport } from "./use-viewport";

const ROW_HEIGHT = 28;
const INDENT = 14;
// Drawn beyond each edge, so that fast scrolling shows no gap.
const OVERSCAN = 5 * ROW_HEIGHT;

interface Props<Row> {
  label: string;
  columns: Column<Row>[];
  /** Already in the order of `sort`. */
  rows: Row[];
  rowKey(row: Row): string | number;
  sort: Sort;
  onSort(sort: Sort): void;
  isSelected?(row: Row): boolean;
  /** A click or Enter. In a tree, it should fold or open a group. */
  onActivate?(row: Row): void;
  /** Makes the table a tree. `expanded` is undefined for a leaf. */
  outline?(row: Row): { depth: number; expanded?: boolean };
}

export function VirtualTable<Row>(props: Props<Row>) {
  const { rows, rowKey, isSelected, onActivate, outline } = props;
  const id = useId();
  const [scroller, viewport] = useViewport();
  const [wantedCursor, setCursor] = useState(0);
  const cursor = clamp(wantedCursor, 0, rows.length - 1);
  const columns = columnsThatFit(props.columns, viewport.width);

  const moveTo = (index: number) => {
    const element = scroller.current;
    if (!element) return;
    const target = clamp(index, 0, rows.length - 1);
    const bodyHeight = element.clientHeight - ROW_HEIGHT;
    element.scrollTop = scrollToReveal(element.scrollTop, bodyHeight, ROW_HEIGHT, target);
    setCursor(target);
  };

  // A row selected from elsewhere, by a link or the URL, may be far out of view.
  const selectedRow = isSelected && rows.find(isSelected);
  // A reload or a sort must not scroll.
  useLayoutEffect(() => {
    if (selectedRow) moveTo(rows.indexOf(selectedRow));
  }, [selectedRow && rowKey(selectedRow)]);

  const onKeyDown = (event: KeyboardEvent) => {
    const row = rows[cursor];
    if (event.target !== event.currentTarget || row === undefined) return;
    const page = Math.floor(viewport.height / ROW_HEIGHT) - 1;
    const { depth = 0, expanded } = outline?.(row) ?? {};
    const toParent = () => {
      let index = cursor;
      while (depth > 0 && outline && outline(rows[index] as Row).depth >= depth) index -= 1;
      moveTo(index);
    };
    const actions: Record<string, () => void> = {
      ArrowDown: () => moveTo(cursor + 1),
      ArrowUp: () => moveTo(cursor - 1),
      PageDown: () => moveTo(cursor + page),
      PageUp: () => moveTo(cursor - page),
      Home: () => moveTo(0),
      End: () => moveTo(rows.length - 1),
      ArrowRight: () => expanded === false && onActivate?.(row),
      ArrowLeft: () => (expanded ? onActivate?.(row) : toParent()),
      Enter: () => onActivate?.(row),
      " ": () => onActivate?.(row),
    };
    const action = actions[event.key];
    if (!action || event.altKey) return;
    event.preventDefault();
    action();
  };

  const renderRow = (index: number) => {
    const row = rows[index] as Row;
    const place = outline?.(row);
    return (
      // biome-ignore lint/a11y/useKeyWithClickEvents: the grid handles keys for its active row.
      <div
        key={rowKey(row)}
        id={`${id}-${index}`}
        role="row"
        class={`row${index === cursor ? " cursor" : ""}${onActivate ? " clickable" : ""}`}
        style={{ top: `${index * ROW_HEIGHT}px` }}
        aria-rowindex={index + 2}
        aria-selected={isSelected?.(row)}
        aria-level={place && place.depth + 1}
        aria-expanded={place?.expanded}
        onClick={() => {
          setCursor(index);
          onActivate?.(row);
        }}
      >
        {columns.map((column, position) => (
          <div key={column.key} role="gridcell" class={column.numeric ? "numeric" : undefined}>
            {place && position === 0 && (
              <span class="twisty" style={{ marginLeft: `${place.depth * INDENT}px` }} />
            )}
            {column.render?.(row) ?? (
              <span title={`${column.value(row) ?? ""}`}>{column.value(row)}</span>
            )}
          </div>
        ))}
      </div>
    );
  };

  const template = columns.map(({ width, grow }) =>
    grow ? `minmax(${width}px, ${grow}fr)` : `${width}px`,
  );
  const drawnHeight = viewport.height + 2 * OVERSCAN;
  return (
    // biome-ignore lint/a11y: the role is a grid either way, which the linter cannot see.
    <div
      ref={scroller}
      class="table"
      role={outline ? "treegrid" : "grid"}
      tabIndex={0}
      aria-label={props.label}
      aria-rowcount={rows.length + 1}
      aria-activedescendant={`${id}-${cursor}`}
      style={{ "--columns": template.join(" "), "--row-height": `${ROW_HEIGHT}px` }}
      onKeyDown={onKeyDown}
    >
      <Header columns={columns} sort={props.sort} onSort={props.onSort} />
      <div role="rowgroup" style={{ height: `${rows.length * ROW_HEIGHT}px` }}>
        {visibleIndices(viewport.top - OVERSCAN, drawnHeight, ROW_HEIGHT, rows.length).map(
          renderRow,
        )}
      </div>
    </div>
  );
}

function Header<Row>({ columns, sort, onSort }: Pick<Props<Row>, "columns" | "sort" | "onSort">) {
  const direction = sort.descending ? "descending" : "ascending";
  return (
    <div role="row" class="row header" aria-rowindex={1}>
      {columns.map(({ key, title, help, numeric = false }) => (
        <div
          key={key}
          role="columnheader"
          class={numeric ? "numeric" : undefined}
          aria-sort={key === sort.key ? direction : undefined}
        >
          <button
            type="button"
            title={help}
            onClick={() =>
              onSort({ key, descending: key === sort.key ? !sort.descending : numeric })
            }
          >
            {title}
          </button>
        </div>
      ))}
    </div>
  );
}
