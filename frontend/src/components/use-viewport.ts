import { useLayoutEffect, useRef, useState } from "preact/hooks";

export interface Viewport {
  width: number;
  height: number;
  left: number;
  top: number;
}

/** Tracks the size and scroll position of the element that is given the returned ref. */
export function useViewport() {
  const ref = useRef<HTMLDivElement>(null);
  const [viewport, setViewport] = useState<Viewport>({ width: 0, height: 0, left: 0, top: 0 });
  useLayoutEffect(() => {
    const element = ref.current;
    if (!element) return;
    const measure = () => {
      // TensorBoard hides an inactive tab by giving it no height; keep the layout for its return.
      if (element.clientHeight === 0) return;
      setViewport({
        width: element.clientWidth,
        height: element.clientHeight,
        left: element.scrollLeft,
        top: element.scrollTop,
      });
    };
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    element.addEventListener("scroll", measure);
    measure();
    return () => {
      observer.disconnect();
      element.removeEventListener("scroll", measure);
    };
  }, []);
  return [ref, viewport] as const;
}
