/** Arithmetic for showing part of a long run of equal-sized items, along one axis. */

export function clamp(value: number, low: number, high: number): number {
  return Math.max(low, Math.min(high, value));
}

/** The indices of the items that overlap a viewport. */
export function visibleIndices(scroll: number, viewport: number, size: number, count: number) {
  const first = clamp(Math.floor(scroll / size), 0, count);
  const end = clamp(Math.ceil((scroll + viewport) / size), first, count);
  return Array.from({ length: end - first }, (_, offset) => first + offset);
}

/** The scroll position nearest to `scroll` at which the whole item shows. */
export function scrollToReveal(scroll: number, viewport: number, size: number, index: number) {
  return Math.min(index * size, Math.max(scroll, (index + 1) * size - viewport));
}
