import { useRef, useState } from "react";
import { currentClick, rest } from "./secondClicks";

/**
 * Runs something that can fail, and keeps whether it is under way and what went wrong.
 * Until a moment after its end it is not `ready`, and runs nothing else.
 */
export function useAction() {
  const [state, setState] = useState<{ busy: boolean; ready: boolean; error?: Error }>({ busy: false, ready: true });
  // Two clicks can come before the next render.
  const held = useRef(false);

  async function run(action: () => unknown) {
    if (held.current) return;
    held.current = true;
    const click = currentClick();
    let error: Error | undefined;
    setState({ busy: true, ready: false });
    rest(click);
    try {
      await action();
    } catch (thrown) {
      error = thrown as Error;
    }
    setState({ busy: false, ready: false, error });
    rest(click, () => {
      held.current = false;
      setState({ busy: false, ready: true, error });
    });
  }

  return { ...state, run };
}
