/** A second click lands on whatever the first has put under the pointer. For a moment after an action, it is dropped. */

/** As long as a double click may take. */
export const REST_MS = 500;
const REACH_PX = { mouse: 6, finger: 32 };

let lastClick: PointerEvent | undefined;
addEventListener("click", (click) => (lastClick = click.detail ? (click as PointerEvent) : undefined), true);
for (const other of ["keydown", "change", "drop"]) addEventListener(other, () => (lastClick = undefined), true);

/** The click that has set off what happens now, if it was one. */
export const currentClick = () => lastClick;

/** Drops clicks where `first` was, and then calls `onOver`. Whoever enters something means what they do next. */
export function rest(first: PointerEvent | undefined, onOver?: () => void) {
  const over = new AbortController();
  const options = { capture: true, signal: over.signal };

  function drop(click: MouseEvent) {
    if (!first || !click.detail) return;
    const reach = first.pointerType === "mouse" ? REACH_PX.mouse : REACH_PX.finger;
    if (Math.hypot(click.clientX - first.clientX, click.clientY - first.clientY) > reach) return;
    click.preventDefault();
    click.stopPropagation();
  }

  over.signal.addEventListener("abort", () => onOver?.());
  addEventListener("click", drop, options);
  for (const entering of ["input", "drop"]) addEventListener(entering, () => over.abort(), options);
  setTimeout(() => over.abort(), REST_MS);
}
