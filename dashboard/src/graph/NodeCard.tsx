import { Handle, type Node, type NodeProps, Position, useUpdateNodeInternals } from "@xyflow/react";
import { memo, useEffect, useRef } from "react";
import type { PaletteEntry } from "../api/types";
import { titleOf, typeTitle } from "../ui/format";
import { type Tone, toneOf } from "../ui/Notices";
import { TypeIcon } from "./TypeIcon";

export const PLAIN_PORT = "output";
export const ERROR_PORT = "error";

/** How a node stands in a run, or in preflight. */
export type Mark = { status?: string; note?: string; took?: Set<string>; problem?: { tone: Tone; text: string } };
export type CardData = Mark & { label?: string; type: string; kind?: PaletteEntry; ports: string[] };
export type Card = Node<CardData, "card">;

/** Whether a run went along an edge. One that leaves by no port of its own is taken whenever both its ends ran. */
export function wasTaken(marks: Map<string, Mark> | undefined, source: string, target: string, port?: string) {
  const ran = (id: string) => marks?.get(id)?.took && marks.get(id)?.status !== "skipped";
  return Boolean(ran(source) && ran(target) && (port === undefined || marks?.get(source)?.took?.has(port)));
}

export const NodeCard = memo(({ id, data, isConnectable }: NodeProps<Card>) => {
  const { label, type, kind, ports, status, note, problem } = data;
  const measure = useUpdateNodeInternals();
  const measured = useRef(ports.join());
  useEffect(() => {
    if (measured.current !== ports.join()) measure(id);
    measured.current = ports.join();
  });
  const branches = ports.filter((port) => port !== ERROR_PORT);
  return (
    <div className="card-node" data-tone={problem?.tone ?? (status && toneOf(status))} data-status={status}>
      <Handle type="target" position={Position.Top} isConnectable={isConnectable} hidden={kind?.starts} />
      <TypeIcon type={type} group={kind?.group} />
      <div className="grow">
        <strong title={label}>{label || id}</strong>
        <small>{status ? [titleOf(status), note].filter(Boolean).join(" · ") : typeTitle(type)}</small>
      </div>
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
          style={{ left: `${((index + 0.5) / branches.length) * 100}%` }}
        >
          {port !== PLAIN_PORT && <span className="port">{port}</span>}
        </Handle>
      ))}
      {ports.includes(ERROR_PORT) && (
        <Handle id={ERROR_PORT} type="source" position={Position.Right} title="On error" />
      )}
    </div>
  );
});
