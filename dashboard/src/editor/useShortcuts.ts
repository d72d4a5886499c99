import { useEffect } from "react";

/** Whether an event is meant for a control, a dialog or selected text, and so not for the canvas. */
export const isElsewhere = ({ target }: Event) =>
  (target instanceof Element && target.closest("input, textarea, select, dialog, .code-editor") !== null) ||
  Boolean(getSelection()?.toString());

export function useDocumentEvent<Name extends keyof DocumentEventMap>(
  name: Name,
  listener: (event: DocumentEventMap[Name]) => void,
) {
  useEffect(() => {
    document.addEventListener(name, listener);
    return () => document.removeEventListener(name, listener);
  });
}

/** Keys are named like "mod+shift+z", where "mod" is Ctrl or ⌘. */
export function useShortcuts(actions: Record<string, (() => unknown) | undefined>, { whileTyping = false } = {}) {
  useDocumentEvent("keydown", (event) => {
    const action =
      actions[
        `${event.ctrlKey || event.metaKey ? "mod+" : ""}${event.shiftKey ? "shift+" : ""}${event.key?.toLowerCase()}`
      ];
    if (!action || (isElsewhere(event) && !whileTyping)) return;
    event.preventDefault();
    action();
  });
}
