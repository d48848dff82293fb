import { useEffect, useState } from "preact/hooks";

/** Counts presses of TensorBoard's reload button, and ticks of its reload timer. */
export function useReloadCount(): number {
  const [count, setCount] = useState(0);
  useEffect(() => {
    const { port1: ours, port2: theirs } = new MessageChannel();
    ours.onmessage = (event: MessageEvent<string>) => {
      const { type, id, isReply } = JSON.parse(event.data);
      if (isReply) return;
      if (type === "experimental.DataReloaded") setCount((old) => old + 1);
      // The host waits for a reply to every message.
      ours.postMessage(JSON.stringify({ type, id, payload: null, error: null, isReply: true }));
    };
    window.parent.postMessage("experimental.bootstrap", window.location.origin, [theirs]);
    return () => ours.close();
  }, []);
  return count;
}
