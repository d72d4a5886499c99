import { Link } from "wouter";
import { flowPath, refresh, url } from "../api/client";
import type { Members } from "../api/json";
import { send } from "../api/sending";
import type { FlowInfo } from "../api/types";
import { OwnFieldsContext } from "../forms/context";
import { Field } from "../forms/Field";
import { Collection } from "../settings/Collection";
import { CopyButton } from "../ui/Button";
import { inWords } from "../ui/cron";
import { duration, moment } from "../ui/format";
import { Failure, Status } from "../ui/Notices";
import { useAction } from "../ui/useAction";
import { usualSchedule } from "./stencils";
import { SCHEDULE_FIELDS } from "./Timing";

export function TriggersPanel({ savedFlow: { id, is_active, published } }: { savedFlow: FlowInfo }) {
  const switching = useAction();
  const switchTo = (on: unknown) =>
    switching.run(() => send("PUT", flowPath(id), { is_active: on }).then(() => refresh(flowPath(id))));
  /** A trigger is live only if it is on, and so are the flow's triggers as a whole. */
  const standingOf = (trigger: Members) =>
    !published ? "not_published" : !trigger.is_active ? "off" : is_active ? "active" : "triggers_are_off";
  const status = (trigger: Members) => <Status status={standingOf(trigger)} />;
  return (
    <>
      {/* Switching on a flow that was never published would publish its newest draft, whoever saved that. */}
      <fieldset disabled={!switching.ready || !published}>
        <Field label="Triggers are on" schema={{ type: "boolean" }} value={is_active} onChange={switchTo} />
      </fieldset>
      <Failure error={switching.error} />
      <p className="muted">
        {published ? (
          <>
            People use the published version as a <Link href={url`/use/${id}/form`}>form</Link> or a{" "}
            <Link href={url`/use/${id}/chat`}>chat</Link>.
          </>
        ) : (
          "Triggers start the published version, and there is none yet."
        )}
      </p>
      <Collection
        title="Webhooks"
        noun="webhook"
        about="An address that starts the flow with whatever is posted to it, or publishes that as an event."
        path="/api/workflows/{id}/webhooks"
        within={id}
        member="webhooks"
        concealed={["secret"]}
        edit="PATCH"
        columns={{
          Name: "name",
          Status: status,
          Address: (hook) => (
            <code className={standingOf(hook) === "active" ? undefined : "muted"}>{String(hook.url)}</code>
          ),
          Signed: "has_secret",
          Calls: "total_calls",
        }}
        actions={(hook) => <CopyButton text={String(hook.url)} label="Copy the address" />}
      />
      <OwnFieldsContext value={SCHEDULE_FIELDS}>
        <Collection
          title="Schedules"
          noun="schedule"
          about="Run the flow at set times, or at an interval."
          path="/api/workflows/{id}/schedules"
          within={id}
          member="schedules"
          initial={usualSchedule()}
          edit="PATCH"
          columns={{
            Name: (plan) => String(plan.name || "Schedule"),
            Status: status,
            When: ({ cron_expression: cron, timezone, interval_seconds }) =>
              cron ? `${inWords(String(cron))}, ${timezone}` : `Every ${duration(Number(interval_seconds) * 1000)}`,
            Next: (plan) => (standingOf(plan) === "active" && moment(plan.next_run_at as string)) || "Not due",
            Error: "last_error",
            Runs: "total_runs",
          }}
        />
      </OwnFieldsContext>
      <p className="hint">To start on an event or at the end of another flow, search the palette for “trigger”.</p>
    </>
  );
}
