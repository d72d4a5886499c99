import { useState } from "react";
import { PAGE_SIZE, Pager } from "../ui/Page";
import { Value } from "../ui/Value";
import { clockTime } from "./Figures";
import type { RunEvent } from "./progress";

export function EventList({ events }: { events: RunEvent[] }) {
  const [wanted, setOffset] = useState(0);
  const offset = wanted < events.length ? wanted : 0;
  return (
    <div className="events">
      {events.slice(offset, offset + PAGE_SIZE).map((event) => (
        <EventRow key={event.seq} event={event} />
      ))}
      <Pager offset={offset} total={events.length} onChange={setOffset} />
    </div>
  );
}

function EventRow({ event }: { event: RunEvent }) {
  const [open, setOpen] = useState(false);
  return (
    <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>
        <span className="muted">{event.seq}</span>
        <code>{event.type}</code>
        <span className="grow">{event.message ?? event.error ?? event.nodeId}</span>
        <time className="muted">{clockTime(event.timestamp)}</time>
      </summary>
      {open && <Value title={`Event ${event.seq}`} value={event} />}
    </details>
  );
}
