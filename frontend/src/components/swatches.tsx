/** The legend of a picture with a few named colours. */
export function Swatches({ colours }: { colours: [name: string, colour: string][] }) {
  return (
    <span class="swatches">
      {colours.map(([name, colour]) => (
        <span key={name} class="key">
          <span class="swatch" style={{ background: colour }} /> {name}
        </span>
      ))}
    </span>
  );
}
