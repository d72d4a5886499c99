import { RotateCw, Upload } from "lucide-react";
import { useState } from "react";
import { refresh } from "../api/client";
import type { Members } from "../api/json";
import { send } from "../api/sending";
import { Fields } from "../forms/Form";
import type { Schema } from "../forms/schema";
import { upload } from "../forms/uploads";
import { refusalOf } from "../forms/wording";
import { Button, FileButton } from "../ui/Button";
import { Failure, Notice } from "../ui/Notices";
import { useAction } from "../ui/useAction";

interface Props {
  path: string;
  /** How the file is read. */
  options: Schema;
  /** Posts the file with these options, and says whether it was added. */
  onAdd: (post: (options: Members) => Promise<unknown>, options: Members, file: File) => Promise<boolean>;
}

/** Adds a file as soon as it is chosen. One that is refused can be tried again with other options. */
export function AddFile({ path, options, onAdd }: Props) {
  const adding = useAction();
  const [chosen, setChosen] = useState<Members>({});
  const [last, setLast] = useState<{ file: File; added?: boolean }>();
  const [wasRefused, setRefused] = useState(false);
  if (adding.error && !wasRefused) setRefused(true);

  async function add(file: File) {
    setLast({ file });
    const { fileId } = await upload(file);
    const post = (given: Members) =>
      send(
        "POST",
        path,
        { ...given, fileId },
        { lasting: true, identity: [file.name, file.size, file.lastModified, given] },
      );
    setLast({ file, added: await onAdd(post, chosen, file) });
    await refresh("/api");
  }

  return (
    <>
      <div className="row wrap">
        <FileButton icon={Upload} disabled={!adding.ready} onFile={(file) => adding.run(() => add(file))}>
          {adding.busy ? "Adding…" : "Add a file"}
        </FileButton>
        {last && adding.error && (
          <Button icon={RotateCw} disabled={!adding.ready} onClick={() => adding.run(() => add(last.file))}>
            Try again
          </Button>
        )}
      </div>
      <Failure error={refusalOf(adding.error, options)} />
      {last?.added && <Notice tone="good">Added {last.file.name}.</Notice>}
      <details className="more" open={wasRefused}>
        <summary>Options</summary>
        <div className="stack">
          <Fields schema={options} value={chosen} onChange={setChosen} />
        </div>
      </details>
    </>
  );
}
