import { refresh } from "../api/client";
import { send } from "../api/sending";
import { useMay } from "../api/session";
import { Form } from "../forms/Form";
import type { Schema } from "../forms/schema";
import { Dialog } from "../ui/Dialog";
import { counted } from "../ui/format";

export const SECRETS = "/api/admin/workflow-secrets";

interface Props {
  names: string[];
  flowId?: string;
  onSaved: () => unknown;
  onClose: () => void;
}

/** Asks for the missing secrets one by one. */
export function SecretsWizard({ names, flowId, onSaved, onClose }: Props) {
  const [name] = names;
  const maySet = useMay()("admin");
  const properties: Record<string, Schema> = {
    value: { type: "string", format: "password", title: `Value of ${name}` },
  };
  if (flowId) properties.own = { type: "boolean", title: "Only this flow may use it", default: true };
  return (
    <Dialog title={`This flow lacks ${counted(names.length, "secret")}`} onClose={onClose}>
      {maySet ? (
        <>
          <p className="muted">The value is stored encrypted, and is never shown again or written to a trace.</p>
          <Form
            key={name}
            final
            schema={{ properties, required: ["value"] }}
            submit="Save secret"
            onSubmit={async ({ value, own = true }) => {
              await send("POST", SECRETS, {
                name,
                value,
                ...(flowId && own ? { scope: "workflow", workflowId: flowId } : {}),
              });
              await Promise.all([refresh("/api/workflows/secrets"), onSaved()]);
            }}
          />
        </>
      ) : (
        <p>Ask an administrator to set {names.join(", ")}.</p>
      )}
    </Dialog>
  );
}
