import { Link } from "wouter";
import { url } from "../api/client";
import type { ChildRun } from "../api/types";
import { titleOf } from "../ui/format";
import { Status } from "../ui/Notices";
import { When } from "../ui/When";
import type { RunEvent } from "./progress";

/** The run that this one came from, and its own retry, undo and forks. */
export function Relatives({ fork, offspring }: { fork?: RunEvent; offspring: ChildRun[] }) {
  if (!fork && !offspring.length) return null;
  return (
    <section className="links" aria-label="Related runs">
      <h3>Related runs</h3>
      {fork?.parentId && (
        <Link href={url`/runs/${fork.parentId}`}>
          <span className="grow">
            The run that this one {{ retry: "retries", undo: "undoes", fork: "forks" }[fork.continuation ?? "fork"]}
          </span>
          <code>{fork.parentId.slice(0, 8)}</code>
        </Link>
      )}
      {offspring.map((child) => (
        <Link key={child.id} href={url`/runs/${child.id}`}>
          <span className="grow">
            {titleOf(child.kind)}{" "}
            <small className="muted">
              <When instant={child.started_at} />
            </small>
          </span>
          <Status status={child.status} />
        </Link>
      ))}
    </section>
  );
}
