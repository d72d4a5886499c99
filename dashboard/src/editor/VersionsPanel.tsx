import { GitCompareArrows } from "lucide-react";
import { useState } from "react";
import { flowPath, useApi } from "../api/client";
import { useMay } from "../api/session";
import type { FlowVersion, VersionList } from "../api/types";
import { Field } from "../forms/Field";
import type { Schema } from "../forms/schema";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { moment } from "../ui/format";
import { Failure, Status } from "../ui/Notices";
import { PAGE_SIZE, Pager } from "../ui/Page";
import { Comparison } from "./Comparison";
import type { Editing } from "./useDraft";
import type { Saving } from "./useSaving";

interface Props {
  id: string;
  draft: Editing;
  saving: Saving;
}

const CANVAS = "The canvas";

interface Pair {
  from: number;
  to: number | typeof CANVAS;
}

function choiceOf(newest: number, ...others: string[]): Schema {
  const versions = Array.from({ length: newest }, (_, index) => newest - index);
  const labels = Object.fromEntries(versions.map((version) => [version, `Version ${version}`]));
  return { enum: [...others, ...versions], default: newest, "x-labels": labels };
}

export function VersionsPanel({ id, draft, saving }: Props) {
  const path = `${flowPath(id)}/versions`;
  const mayEdit = useMay()("editor");
  const [offset, setOffset] = useState(0);
  const [pair, setPair] = useState<Pair>();
  const { data, error } = useApi<VersionList>(`${path}?limit=${PAGE_SIZE}&offset=${offset}`);
  const loss = draft.edited ? " Your unsaved edits will be dropped." : "";

  const restore = (version: number) =>
    confirm(`Publish version ${version} again? New runs and triggers will use it.${loss}`) &&
    saving.restore(id, version);

  function open({ version, definition }: FlowVersion) {
    if (!loss || confirm(`Put version ${version} on the canvas?${loss}`)) draft.change(definition);
  }

  return (
    <>
      <Failure error={error} />
      {data && (
        <Button icon={GitCompareArrows} onClick={() => setPair({ from: data.total, to: CANVAS })}>
          Compare any two
        </Button>
      )}
      {data && pair && (
        <Dialog wide title="Compare versions" onClose={() => setPair(undefined)}>
          <div className="row pair">
            <Field
              label="From"
              schema={choiceOf(data.total)}
              value={pair.from}
              onChange={(from) => setPair({ ...pair, from: Number(from) })}
            />
            <Field
              label="To"
              schema={choiceOf(data.total, CANVAS)}
              value={pair.to}
              onChange={(to) => setPair({ ...pair, to: to as Pair["to"] })}
            />
          </div>
          <Comparison path={path} from={pair.from} to={pair.to === CANVAS ? draft.definition : pair.to} />
        </Dialog>
      )}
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
                <Button onClick={() => setPair({ from: version, to: data.total })}>Compare with newest</Button>
                {mayEdit && (
                  <>
                    <Button title="Put it on the canvas, without saving" onClick={() => open(saved)}>
                      Open
                    </Button>
                    <Button
                      disabled={!saving.ready || saving.isStale}
                      onClick={() => saving.run(() => restore(version))}
                    >
                      Roll back
                    </Button>
                  </>
                )}
              </div>
            )}
          </article>
        );
      })}
      <Pager offset={offset} total={data?.total ?? 0} onChange={setOffset} />
    </>
  );
}
