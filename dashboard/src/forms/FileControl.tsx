import { Paperclip, X } from "lucide-react";
import { useEffect, useReducer } from "react";
import { asText, membersOf } from "../api/json";
import { Button, FileButton } from "../ui/Button";
import { Failure } from "../ui/Notices";
import type { FieldProps } from "./context";
import { Upload } from "./uploads";

/** Shows the file that the form would send, which is always the last that was chosen. */
export function FileControl({ id, label, value, onChange }: FieldProps & { id: string }) {
  const upload = value instanceof Upload ? value : undefined;
  const name = upload?.file.name ?? asText(membersOf(value).name ?? "");
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  useEffect(() => {
    upload?.ended.then(redraw);
  }, [upload]);

  function choose(file?: File) {
    upload?.stop.abort();
    onChange(file && new Upload(file));
  }

  return (
    <>
      <div className="row">
        <FileButton inputId={id} icon={Paperclip} aria-label={`Choose a file for ${label}`} onFile={choose}>
          Choose a file
        </FileButton>
        <span className="grow" role="status">
          {upload && !upload.reference && !upload.error ? `Uploading ${name}…` : name}
        </span>
        {name && <Button icon={X} label={`Remove ${name}`} onClick={() => choose()} />}
      </div>
      <Failure error={upload?.error} />
    </>
  );
}
