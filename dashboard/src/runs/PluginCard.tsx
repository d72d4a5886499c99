import { useEffect, useRef } from "react";
import useSWR from "swr";
import type { ToolActivity } from "./progress";

/** A plugin's own card for a call of one of its tools. A string is shown as text. */
type Cards = Record<string, (activity: ToolActivity) => Node | string>;

const CARDS = "/assets/cards.js";
const loadCards = async (path: string): Promise<Cards> => (await import(path)).default;

export function PluginCard({ activity }: { activity: ToolActivity }) {
  const draw = useSWR(activity.pluginId ? CARDS : null, loadCards).data?.[activity.pluginId ?? ""];
  const card = useRef<HTMLDivElement>(null);
  useEffect(() => {
    try {
      card.current?.replaceChildren(draw?.(activity) ?? "");
    } catch (error) {
      card.current?.replaceChildren(`The plugin's card failed: ${error}`);
    }
  }, [draw, activity]);
  return draw && <div ref={card} className="said" />;
}
