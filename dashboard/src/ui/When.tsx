import { moment } from "./format";

const RELATIVE = new Intl.RelativeTimeFormat("en", { numeric: "auto", style: "short" });

/** An instant of the last day as "5 min. ago", and any other by its date. */
export function When({ instant }: { instant: string }) {
  const minutes = Math.floor((Date.now() - Date.parse(instant)) / 60_000);
  const ago = minutes < 60 ? RELATIVE.format(-minutes, "minute") : RELATIVE.format(-Math.floor(minutes / 60), "hour");
  return (
    <time dateTime={instant} title={moment(instant)}>
      {minutes < 1 ? "Just now" : minutes < 24 * 60 ? ago : moment(instant)}
    </time>
  );
}
