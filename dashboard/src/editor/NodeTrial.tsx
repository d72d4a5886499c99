import { FlaskConical } from "lucide-react";
import { useState } from "react";
import { flowPath, url } from "../api/client";
import type { Members } from "../api/json";
import { launch } from "../api/sending";
import { Form } from "../forms/Form";
import { only } from "../forms/schema";
import { latestOf, outputOf } from "../runs/progress";
import { inputOf, type Run } from "../runs/useRun";
import { useBodies } from "../settings/openapi";
import { Result } from "../trial/UsePage";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";

interface Props {
  flowId: string;
  nodeId: string;
  label: string;
  definition: Members;
  trial?: Run;
}

/** What the node and those before it had in a trial. */
function valuesIn(trial: Run, nodeId: string) {
  const { top, events } = trial.progress;
  const { byNode } = top;
  const step = byNode.get(nodeId)?.at(-1);
  const earlier = [...byNode].filter(([, [first]]) => first?.end && first.end.seq < (step?.start.seq ?? Infinity));
  const outputs = Object.fromEntries(earlier.map(([id, steps]) => [id, outputOf(latestOf(steps).end)]));
  return { input: step && inputOf(trial, step), trigger: events[0]?.input, outputs };
}

/** Runs one node alone, with values that begin as those of the last trial. */
export function NodeTrial({ flowId, nodeId, label, definition, trial }: Props) {
  const [shown, setShown] = useState<{ runId?: string }>();
  const schema = useBodies()("POST", "/api/workflows/{id}/nodes/{nodeId}/trial");

  async function start(values: Members) {
    const path = flowPath(flowId) + url`/nodes/${nodeId}/trial?async=true`;
    setShown({ runId: await launch(path, { ...values, definition }) });
  }

  return (
    <>
      <Button icon={FlaskConical} onClick={() => setShown({})}>
        Try this node alone
      </Button>
      {shown && schema && (
        <Dialog title={`Try “${label}” alone`} onClose={() => setShown(undefined)}>
          <Form
            schema={only(schema, ["input", "trigger", "outputs", "variables"])}
            initial={trial && valuesIn(trial, nodeId)}
            submit="Try"
            onSubmit={start}
          />
          {shown.runId && <Result id={shown.runId} />}
        </Dialog>
      )}
    </>
  );
}
