import { type KeyboardEvent, useState } from "react";

/** Moves through a list with the arrow keys, and chooses with Enter. Another `search` begins at the top again. */
export function useChoosing<Item>(items: Item[], search: unknown, onChoose: (item: Item) => void) {
  const [state, setState] = useState({ search, index: 0 });
  const index = state.search === search ? Math.min(state.index, items.length - 1) : 0;

  function onKeyDown(event: KeyboardEvent) {
    const [step, item] = [{ ArrowDown: 1, ArrowUp: -1 }[event.key], items[index]];
    if (!item || event.nativeEvent.isComposing || !(step || event.key === "Enter")) return;
    event.preventDefault();
    if (step) setState({ search, index: (index + step + items.length) % items.length });
    else onChoose(item);
  }

  return { index, onKeyDown };
}

/** A ref for the element that the arrow keys are on. */
export const keepInView = (element: Element | null) => {
  element?.scrollIntoView({ block: "nearest" });
};
