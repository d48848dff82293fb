export interface Sort {
  key: string;
  descending: boolean;
}

export type SortValue = string | number | null;

// Numeric, so that dense_2 comes before dense_10.
const collator = new Intl.Collator("en", { numeric: true });

/** The URL's form of a sort is `key`, or `-key` for descending. */
export function parseSort(text: string): Sort {
  return { key: text.replace(/^-/, ""), descending: text.startsWith("-") };
}

export function sortToText({ key, descending }: Sort): string {
  return descending ? `-${key}` : key;
}

/** What was not measured goes last in both directions: it is neither small nor large. */
export function comparing<T>(value: (item: T) => SortValue, descending: boolean) {
  return (first: T, second: T): number => {
    const [a, b] = [value(first), value(second)];
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    const order =
      typeof a === "number" && typeof b === "number" ? a - b : collator.compare(`${a}`, `${b}`);
    return descending ? -order : order;
  };
}
