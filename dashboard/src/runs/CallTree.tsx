import { Bot, MessageSquareText, Wrench } from "lucide-react";
import { useState } from "react";
import { asText } from "../api/json";
import { duration } from "../ui/format";
import { Failure, Status } from "../ui/Notices";
import { Value } from "../ui/Value";
import { Arguments } from "./Arguments";
import { activityOf, type Call, partsOf, requestOf } from "./calls";
import { costOf, usageOf } from "./cost";
import { PluginCard } from "./PluginCard";
import { elapsed } from "./progress";
import type { Run } from "./useRun";

const ICONS = { agent: Bot, turn: MessageSquareText, tool: Wrench };

export function CallTree({ run, calls }: { run: Run; calls: Call[] }) {
  if (!calls.length) return null;
  return (
    <ol className="calls">
      {calls.map((call) => (
        <Branch key={call.key} run={run} call={call} />
      ))}
    </ol>
  );
}

/** A call that is under way or has failed shows its values, until the user folds it. */
function Branch({ run, call }: { run: Run; call: Call }) {
  const { kind, name, status, text, inside } = call;
  const [open, setOpen] = useState(kind === "tool" && status !== "completed");
  const activity = activityOf(call.end);
  const Icon = ICONS[kind];
  const heading = (
    <>
      <Icon size={15} aria-hidden />
      <strong className="grow">{name}</strong>
    </>
  );
  return (
    <li>
      {kind === "agent" ? (
        <p className="heading">{heading}</p>
      ) : (
        <details open={open} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
          <summary className="heading">
            {heading}
            <small className="muted">
              {[costOf(usageOf(call.events)), duration(elapsed(call))].filter(Boolean).join(" · ")}
            </small>
            {status !== "completed" && <Status status={status} />}
          </summary>
          {open && <CallValues run={run} call={call} />}
        </details>
      )}
      {activity && <PluginCard activity={activity} />}
      {text && <p className="prose said">{text}</p>}
      <CallTree run={run} calls={inside} />
    </li>
  );
}

function CallValues({ run, call }: { run: Run; call: Call }) {
  const { kind, events, end } = call;
  const activity = activityOf(end);
  const sent = requestOf(events);
  const thinking = partsOf(call, "thinking").map(({ text }) => asText(text));
  return (
    <div className="stack">
      {activity ? <Value title="Arguments" value={activity.arguments} /> : sent && <Arguments run={run} event={sent} />}
      <Value title="Thinking" value={thinking.join("") || undefined} />
      <Value title="Result" value={kind === "tool" ? (activity ?? end)?.result : undefined} />
      <Failure error={activity?.error ?? end?.error} />
    </div>
  );
}
