import { X } from "lucide-react";
import { useState } from "react";
import { Button } from "../ui/Button";
import type { FieldProps } from "./context";
import { TextControl } from "./TextControl";

/** Stands for a credential that is stored, and never shown. */
export const HIDDEN = "[hidden]";

/** A stored credential stays as it is while its field is empty. */
export function CredentialControl(props: FieldProps & { id: string }) {
  const { label, schema, value, onChange, required } = props;
  const [isStored, setStored] = useState(value === HIDDEN);
  if (!isStored) return <TextControl kind="text" {...props} />;

  function remove() {
    setStored(false);
    onChange(undefined);
  }

  return (
    <div className="row">
      <TextControl
        {...props}
        kind="text"
        schema={{ ...schema, default: "Stored. Type to replace it." }}
        value={value === HIDDEN ? undefined : value}
        onChange={(typed) => onChange(typed ?? HIDDEN)}
      />
      {!required && <Button icon={X} label={`Remove the stored ${label}`} onClick={remove} />}
    </div>
  );
}
