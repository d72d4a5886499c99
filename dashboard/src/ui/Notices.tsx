import { CircleAlert, CircleCheck, type LucideIcon, SearchX } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { sentence, titleOf } from "./format";

export type Tone = "good" | "bad" | "warn" | "busy" | "plain";

export function Notice({
  tone,
  icon: Icon = tone === "good" ? CircleCheck : CircleAlert,
  children,
}: {
  tone: Tone;
  icon?: LucideIcon;
  children: ReactNode;
}) {
  return (
    <div className="notice" data-tone={tone} role={tone === "bad" ? "alert" : "status"}>
      <Icon size={18} aria-hidden />
      <div>{children}</div>
    </div>
  );
}

export const Failure = ({ error }: { error?: Error | string | null }) =>
  error ? <Notice tone="bad">{sentence(typeof error === "string" ? error : error.message)}</Notice> : null;

export const Loading = ({ error }: { error?: Error }) => (
  <div className="page narrow">
    {error ? (
      <div role="alert">
        <Empty icon={SearchX} title={sentence(error.message)}>
          <Link href="/flows">Go to the flows</Link>
        </Empty>
      </div>
    ) : (
      <p className="loading muted">Loading…</p>
    )}
  </div>
);

export function Empty({ icon: Icon, title, children }: { icon: LucideIcon; title: string; children: ReactNode }) {
  return (
    <div className="empty">
      <Icon size={28} aria-hidden />
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

const TONES: Record<string, Tone> = {
  completed: "good",
  published: "good",
  approved: "good",
  provided: "good",
  active: "good",
  ready: "good",
  added: "good",
  removed: "bad",
  changed: "warn",
  failed: "bad",
  rejected: "bad",
  running: "busy",
  waiting: "warn",
  paused: "warn",
  awaiting_approval: "warn",
  awaiting_input: "warn",
  unsaved: "warn",
  out_of_date: "warn",
  fell_back: "warn",
  partly_failed: "warn",
  undone: "warn",
  undoing: "warn",
  standing: "warn",
  outcome_unknown: "warn",
  answered: "good",
  works: "good",
  overdue: "bad",
  undo_failed: "bad",
};

export const toneOf = (status: string): Tone => TONES[status] ?? "plain";

export const Status = ({ status }: { status: string }) => (
  <span className="status" data-tone={toneOf(status)}>
    {titleOf(status)}
  </span>
);
