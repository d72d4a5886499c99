import { Handle, type Node, type NodeProps, Position, useUpdateNodeInternals } from "@xyflow/react";
import { Plus } from "lucide-react";
import { memo, useContext, useEffect, useRef } from "react";
import type { PaletteEntry } from "../api/types";
import { titleOf, typeTitle } from "../ui/format";
import { type Tone, toneOf } from "../ui/Notices";
import { AddContext } from "./context";
import { TypeIcon } from "./TypeIcon";

export const PLAIN_PORT = "output";
export const ERROR_PORT = "error";
/** The port to the body of a loop, and that to what follows it. */
export const ITEM_PORT = "item";
export const DONE_PORT = "done";
/** Where the line to a node's undo or fallback begins. No edge of a flow does. */
export const ASIDE_PORT = "(aside)";

/** How a node stands in a run, or in preflight. */
export type Mark = { status?: string; note?: string; took?: Set<string>; problem?: { tone: Tone; text: string } };
export type CardData = Mark & {
  label?: string;
  type: string;
  kind?: PaletteEntry;
  ports: string[];
  /** Those from which no edge leads yet. */
  free?: string[];
  summary?: string;
  /** A word for a special part that it plays. */
  tag?: string;
};
export type Card = Node<CardData, "card">;

/** Whether a run went along an edge. One that leaves by no port of its own is taken whenever both its ends ran. */
export function wasTaken(marks: Map<string, Mark> | undefined, source: string, target: string, port?: string) {
  const ran = (id: string) => marks?.get(id)?.took && marks.get(id)?.status !== "skipped";
  return Boolean(ran(source) && ran(target) && (port === undefined || marks?.get(source)?.took?.has(port)));
}

export const NodeCard = memo(({ id, data, isConnectable }: NodeProps<Card>) => {
  const { label, type, kind, ports, free, summary, tag, status, note, problem } = data;
  const add = useContext(AddContext);
  const measure = useUpdateNodeInternals();
  const measured = useRef(ports.join());
  useEffect(() => {
    if (measured.current !== ports.join()) measure(id);
    measured.current = ports.join();
  });
  const branches = ports.filter((port) => port !== ERROR_PORT && port !== ASIDE_PORT);
  const leftOf = (index: number) => ({ left: `${((index + 0.5) / branches.length) * 100}%` });
  return (
    <div className="card-node" data-tone={problem?.tone ?? (status && toneOf(status))} data-status={status}>
      <Handle type="target" position={Position.Top} isConnectable={isConnectable} hidden={kind?.starts} />
      <TypeIcon type={type} group={kind?.group} />
      <div className="grow">
        <strong title={label}>{label || id}</strong>
        {status ? (
          <small>{[titleOf(status), note].filter(Boolean).join(" · ")}</small>
        ) : (
          <small title={summary}>{summary ?? typeTitle(type)}</small>
        )}
      </div>
      {tag && <span className="tag">{tag}</span>}
      {problem && (
        <span className="flag" role="img" title={problem.text} aria-label={problem.text}>
          !
        </span>
      )}
      {branches.map((port, index) => (
        <Handle
          key={port}
          id={port}
          type="source"
          position={Position.Bottom}
          isConnectable={isConnectable}
          style={leftOf(index)}
        >
          {port !== PLAIN_PORT && <span className="port">{port}</span>}
        </Handle>
      ))}
      {add &&
        free?.map((port) => (
          <button
            key={port}
            type="button"
            className="plus nodrag nopan"
            data-named={port !== PLAIN_PORT}
            style={leftOf(branches.indexOf(port))}
            aria-label={`Add a node after ${label || id}${port === PLAIN_PORT ? "" : `, on ${port}`}`}
            onClick={(event) => {
              event.stopPropagation();
              add({ source: id, port });
            }}
          >
            <Plus size={13} aria-hidden />
          </button>
        ))}
      {ports.includes(ASIDE_PORT) && (
        <Handle id={ASIDE_PORT} type="source" position={Position.Left} isConnectable={false} className="aside" />
      )}
      {ports.includes(ERROR_PORT) && (
        <Handle id={ERROR_PORT} type="source" position={Position.Right} title="On error" />
      )}
    </div>
  );
});
