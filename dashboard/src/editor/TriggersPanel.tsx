import { Link } from "wouter";
import { flowPath, refresh, url } from "../api/client";
import { send } from "../api/sending";
import type { FlowInfo } from "../api/types";
import { Field } from "../forms/Field";
import { Collection } from "../settings/Collection";
import { CopyButton } from "../ui/Button";
import { duration, moment } from "../ui/format";
import { Failure } from "../ui/Notices";
import { useAction } from "../ui/useAction";

export function TriggersPanel({ savedFlow: { id, is_active, published } }: { savedFlow: FlowInfo }) {
  const switching = useAction();
  const switchTo = (on: unknown) =>
    switching.run(() => send("PUT", flowPath(id), { is_active: on }).then(() => refresh(flowPath(id))));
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
          Address: (hook) => <code>{String(hook.url)}</code>,
          Signed: "has_secret",
          Calls: "total_calls",
        }}
        actions={(hook) => <CopyButton text={String(hook.url)} label="Copy the address" />}
      />
      <Collection
        title="Schedules"
        noun="schedule"
        about="Run the flow on a cron line or at an interval."
        path="/api/workflows/{id}/schedules"
        within={id}
        member="schedules"
        edit="PATCH"
        columns={{
          Name: (plan) => String(plan.name || "Schedule"),
          When: ({ cron_expression: cron, timezone, interval_seconds }) =>
            cron ? (
              <span>
                <code>{String(cron)}</code> in {String(timezone)}
              </span>
            ) : (
              `Every ${duration(Number(interval_seconds) * 1000)}`
            ),
          Next: (plan) => moment(plan.next_run_at as string) || "Not due",
          Error: "last_error",
          Runs: "total_runs",
        }}
      />
      <p className="hint">
        To start on an event or at the end of another flow, add a Trigger node and choose its type.
      </p>
    </>
  );
}
