export interface Group {
  name: string;
  count: number;
  total_us: number | null;
}

export interface Device {
  name: string;
  measured: boolean;
  clock: "host" | "device" | null;
  nodes: number | null;
  ops: number | null;
  total_us: number | null;
  share: number | null;
  launch_us: number | null;
  copy_us: number | null;
  not_credited_us: number | null;
  by_type: Group[];
  by_layer: Group[];
}

export interface Moved {
  name: string;
  type: string;
  requested: string | null;
  device: string | null;
}

export interface Fallback extends Moved {
  explanation: string;
  copies: number;
  total_us: number | null;
  copy_us: number | null;
  cost_us: number | null;
}

export interface Transfer {
  tensor: string;
  from: string;
  to: string | null;
  forced_by: string | null;
  bytes: number | null;
  count: number | null;
  total_us: number | null;
}

export interface Replica {
  replica: number;
  devices: string[];
  ops: number;
  count: number;
  total_us: number | null;
}

export interface WorkerRow {
  worker: string;
  steps: number;
  wall_us: number;
  op_us: number;
  collective_us: number;
  work_us: number;
}

export interface Placement {
  steps: number;
  accelerator: string | null;
  is_known: boolean;
  devices: Device[];
  fallbacks: Fallback[];
  transfers: Transfer[];
  moved: Moved[];
  replicas: Replica[];
  workers: WorkerRow[];
  straggler: (WorkerRow & { delay_us: number }) | null;
  targets: string[];
  forecast: boolean;
  target: string | null;
}
