/** A step's events as lanes: one for each depth of each thread. */

export interface TimelineOp {
  name: string;
  type: string;
  function: string | null;
  device: string;
  kernel: string | null;
  role: "op" | "kernel" | "launch" | "copy" | "pipeline" | "container" | "watch";
}

export interface Timeline {
  step: number;
  worker: string | null;
  wall_us: number;
  flags: string[];
  ops: TimelineOp[];
  tracks: { device: string; thread: string }[];
  /** Columns, ordered by track, then by depth, then by start. */
  events: Record<"op" | "track" | "depth" | "start_us" | "duration_us", number[]>;
  spans: { kind: string; function: string; start_us: number; end_us: number }[];
  critical_path: number[];
  critical_us: number;
}

export interface Lane {
  /** A device's name, above its threads, or a thread's on its first lane. */
  label: string;
  isHeading: boolean;
  /** Its events are those from `first` up to, but not at, `end`. They do not overlap. */
  first: number;
  end: number;
}

export function lanesOf({ events, tracks }: Timeline): Lane[] {
  const lanes: Lane[] = [];
  let device: string | undefined;
  events.track.forEach((track, index) => {
    const isNewTrack = track !== events.track[index - 1];
    if (isNewTrack && tracks[track]?.device !== device) {
      device = tracks[track]?.device;
      lanes.push({ label: device ?? "", isHeading: true, first: index, end: index });
    }
    if (isNewTrack || events.depth[index] !== events.depth[index - 1]) {
      const label = isNewTrack ? (tracks[track]?.thread ?? "").replace(`${device} `, "") : "";
      lanes.push({ label, isHeading: false, first: index, end: index });
    }
    (lanes.at(-1) as Lane).end = index + 1;
  });
  return lanes;
}

/** The lane's first event that ends at or after a time; `lane.end` if none does. */
export function firstEndingAfter({ events }: Timeline, lane: Lane, time: number): number {
  let [low, high] = [lane.first, lane.end];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((events.start_us[middle] ?? 0) + (events.duration_us[middle] ?? 0) < time) low = middle + 1;
    else high = middle;
  }
  return low;
}
