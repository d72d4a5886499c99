import { asText, membersOf } from "../api/json";
import type { Difference } from "../api/types";
import { titleOf } from "./format";
import { Status } from "./Notices";
import { Tree } from "./Value";

/** Of a list that changed, only the items that the other side lacks; or all, if only their order differs. */
function side(value: unknown, other: unknown) {
  if (!Array.isArray(value) || !Array.isArray(other)) return value;
  const [mine, theirs] = [new Set(value.map(asText)), new Set(other.map(asText))];
  const own = value.filter((item) => !theirs.has(asText(item)));
  if (own.length) return own;
  return [...theirs].every((item) => mine.has(item)) ? value : undefined;
}

/** What a change is about, and the values that are worth showing. */
function described({ path, from, to }: Difference): { subject: string; from?: unknown; to?: unknown } {
  const [part = "", name, ...within] = path;
  const whole = membersOf(to ?? from);
  if (part === "edges" && name && !within.length) {
    const port = whole.sourceHandle ? ` (${asText(whole.sourceHandle)})` : "";
    return { subject: `${asText(whole.source)}${port} → ${asText(whole.target)}` };
  }
  if (part === "nodes" && name && !within.length) {
    const settings = (node: unknown) => node && { type: whole.type, ...membersOf(whole.data) };
    return { subject: name, from: settings(from), to: settings(to) };
  }
  const names =
    part === "nodes" && name
      ? [name, ...within.slice(Number(within[0] === "data"))]
      : [titleOf(part), ...path.slice(1)];
  return { subject: names.join(" › "), from: side(from, to), to: side(to, from) };
}

/** Where nodes stand on the canvas makes no difference to a run. */
export const meaningful = (changes: Difference[]) =>
  changes.filter(({ path }) => path[0] !== "keepLayout" && !(path[0] === "nodes" && path[2] === "position"));

/** What differs between two flow documents. */
export function Changes({ changes }: { changes: Difference[] }) {
  const shown = meaningful(changes);
  if (!shown.length)
    return <p className="muted">{changes.length ? "Nodes were moved, and nothing else." : "Nothing differs."}</p>;
  return (
    <ul className="changes">
      {shown.map((change) => {
        const { subject, from, to } = described(change);
        return (
          <li key={`${change.change} ${change.path}`}>
            <div className="row spread">
              <strong>{subject}</strong>
              <Status status={change.change} />
            </div>
            {from !== undefined && (
              <del data-tone="bad">
                <Tree value={from} />
              </del>
            )}
            {to !== undefined && (
              <ins data-tone="good">
                <Tree value={to} />
              </ins>
            )}
          </li>
        );
      })}
    </ul>
  );
}
