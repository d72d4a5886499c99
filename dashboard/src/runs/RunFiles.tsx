import { Download } from "lucide-react";
import { useEffect } from "react";
import { download, url, useApi } from "../api/client";
import type { FileList } from "../api/types";
import { fileSize } from "../ui/format";
import { Failure } from "../ui/Notices";
import { useAction } from "../ui/useAction";

const MOST = 200;

/** The files that a run has saved. They are listed again whenever `state` changes. */
export function RunFiles({ id, state }: { id: string; state: string }) {
  const { data, mutate } = useApi<FileList>(url`/api/files?executionId=${id}&limit=${MOST}`);
  const saving = useAction();
  useEffect(() => {
    if (state) mutate();
  }, [state, mutate]);
  if (!data?.total) return null;
  return (
    <section className="links" aria-label="Files">
      <h3>{data.total > MOST ? `The newest ${MOST} of ${data.total} files` : "Files"}</h3>
      {data.files.map((file) => (
        <button
          key={file.fileId}
          type="button"
          aria-label={`Download ${file.name}`}
          disabled={!saving.ready}
          onClick={() => saving.run(() => download(url`/api/files/${file.fileId}/content`, file.name))}
        >
          <Download size={15} aria-hidden />
          <span className="grow">{file.name}</span>
          <small className="muted">{fileSize(file.sizeBytes)}</small>
        </button>
      ))}
      <Failure error={saving.error} />
    </section>
  );
}
