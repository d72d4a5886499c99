import { useState } from "react";
import { flowPath, useApi } from "../api/client";
import { useMay } from "../api/session";
import type { FlowVersion, VersionComparison, VersionList } from "../api/types";
import { Button } from "../ui/Button";
import { Changes } from "../ui/Changes";
import { moment } from "../ui/format";
import { Failure, Status } from "../ui/Notices";
import { PAGE_SIZE, Pager } from "../ui/Page";
import type { Editing } from "./useDraft";
import type { Saving } from "./useSaving";

interface Props {
  id: string;
  draft: Editing;
  saving: Saving;
}

export function VersionsPanel({ id, draft, saving }: Props) {
  const path = `${flowPath(id)}/versions`;
  const mayEdit = useMay()("editor");
  const [offset, setOffset] = useState(0);
  const [compared, setCompared] = useState<number>();
  const { data, error } = useApi<VersionList>(`${path}?limit=${PAGE_SIZE}&offset=${offset}`);
  const comparison = useApi<VersionComparison>(compared ? `${path}/compare?from=${compared}&to=${data?.total}` : null);
  const loss = draft.edited ? " Your unsaved edits will be dropped." : "";

  const restore = (version: number) =>
    confirm(`Publish version ${version} again? New runs and triggers will use it.${loss}`) &&
    saving.restore(id, version);

  function open({ version, definition }: FlowVersion) {
    if (!loss || confirm(`Put version ${version} on the canvas?${loss}`)) draft.change(definition);
  }

  return (
    <>
      <Failure error={error ?? comparison.error} />
      {data?.versions.map((saved) => {
        const { version, changelog, is_active, status, created_by, created_at } = saved;
        return (
          <article key={version} className="card stack">
            <div>
              <div className="row">
                <h2 className="grow">Version {version}</h2>
                {(is_active || status === "draft") && <Status status={status} />}
              </div>
              <p className="muted">{[moment(created_at), created_by, changelog].filter(Boolean).join(" · ")}</p>
            </div>
            {version < data.total && (
              <div className="row wrap">
                <Button
                  aria-pressed={compared === version}
                  onClick={() => setCompared(compared === version ? undefined : version)}
                >
                  Compare with newest
                </Button>
                <Button title="Put it on the canvas, without saving" onClick={() => open(saved)}>
                  Open
                </Button>
                {mayEdit && (
                  <Button disabled={!saving.ready || saving.isStale} onClick={() => saving.run(() => restore(version))}>
                    Roll back
                  </Button>
                )}
              </div>
            )}
            {compared === version && comparison.data && <Changes changes={comparison.data.changes} />}
          </article>
        );
      })}
      <Pager offset={offset} total={data?.total ?? 0} onChange={setOffset} />
    </>
  );
}
