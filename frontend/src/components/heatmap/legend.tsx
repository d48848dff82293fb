import type { ColourScale } from "../../lib/colour-scale";
import type { Formatter } from "../../lib/format";

const GRADIENT_STOPS = 16;

export function ColourLegend({ scale, format }: { scale: ColourScale; format: Formatter }) {
  const stops = Array.from({ length: GRADIENT_STOPS + 1 }, (_, i) =>
    scale.ramp(i / GRADIENT_STOPS),
  );
  return (
    <div class="colour-legend">
      <div class="ramp" style={{ background: `linear-gradient(to right, ${stops.join()})` }} />
      {scale.ticks.map((tick) => (
        <span key={tick} style={{ left: `${scale.position(tick) * 100}%` }}>
          {format(tick)}
        </span>
      ))}
    </div>
  );
}
