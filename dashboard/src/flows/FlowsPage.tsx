import { CopyPlus, MessageSquare, Play, Plus, Trash2, Upload, Workflow as WorkflowIcon } from "lucide-react";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import { flowPath, url, useApi } from "../api/client";
import type { Members } from "../api/json";
import { send } from "../api/sending";
import { useMay } from "../api/session";
import type { FlowInfo, FlowList } from "../api/types";
import { BLANK } from "../editor/EditorPage";
import { hasDraft, keepDraft, NEW } from "../editor/useDraft";
import { readFlowFile } from "../editor/wrappers";
import { confirmDeletion } from "../settings/uses";
import { Button, FileButton } from "../ui/Button";
import { counted, titleOf } from "../ui/format";
import { Empty, Failure, Notice, Status } from "../ui/Notices";
import { PAGE_SIZE, Page, Pager } from "../ui/Page";
import { type Columns, Table } from "../ui/Table";
import { useAction } from "../ui/useAction";
import { When } from "../ui/When";
import { EXAMPLES } from "./examples";
import { PythonFlows } from "./PythonFlows";

const WAYS = { form: Play, chat: MessageSquare };

export function FlowsPage() {
  const [search, setSearch] = useState("");
  const [offset, setOffset] = useState(0);
  const [, navigate] = useLocation();
  const path = url`/api/workflows?limit=${PAGE_SIZE}&offset=${offset}&search=${search}`;
  const { data, error, mutate } = useApi<FlowList>(path, { keepPreviousData: true });
  const acting = useAction();
  const may = useMay();
  const mayEdit = may("editor");

  function open(definition: Members) {
    if (hasDraft(NEW) && !confirm("Discard the new flow that you have not saved?")) return;
    keepDraft(NEW, { definition });
    navigate(`/flows/${NEW}`);
  }

  async function remove({ id, name }: FlowInfo) {
    if (await confirmDeletion(`Delete “${name}” and its triggers? Its traces stay.`, "flow", id))
      await send("DELETE", flowPath(id)).then(() => mutate());
  }

  const columns: Columns<FlowInfo> = {
    Name: (flow) => (
      <>
        <Link href={url`/flows/${flow.id}`}>{flow.name}</Link>
        <p className="hint">{flow.description}</p>
      </>
    ),
    Status: (flow) => <Status status={flow.published ? "published" : "draft"} />,
    Runs: ({ id, executionCount }) =>
      executionCount ? (
        <Link href={url`/runs/of/${id}`}>{counted(executionCount, "run")}</Link>
      ) : (
        <span className="muted">No runs</span>
      ),
    Changed: (flow) => <When instant={flow.updated_at} />,
    Actions: (flow) => (
      <>
        {flow.published &&
          may("runner") &&
          Object.entries(WAYS).map(([way, Icon]) => (
            <Link key={way} className="button" data-look="quiet" href={url`/use/${flow.id}/${way}`}>
              <Icon size={14} aria-hidden /> {titleOf(way)}
            </Link>
          ))}
        {mayEdit && (
          <>
            <Button
              icon={CopyPlus}
              label={`Duplicate ${flow.name}`}
              disabled={!acting.ready}
              onClick={() => acting.run(() => send("POST", `${flowPath(flow.id)}/duplicate`, {}).then(() => mutate()))}
            />
            <Button
              icon={Trash2}
              label={`Delete ${flow.name}`}
              disabled={!acting.ready}
              onClick={() => acting.run(() => remove(flow))}
            />
          </>
        )}
      </>
    ),
  };
  const isEmpty = data?.total === 0 && !search;
  return (
    <Page
      title="Flows"
      actions={
        mayEdit && (
          <>
            <FileButton
              icon={Upload}
              disabled={!acting.ready}
              onFile={(file) => acting.run(() => readFlowFile(file).then(open))}
            >
              Import
            </FileButton>
            <Button icon={Plus} look="primary" onClick={() => open(BLANK)}>
              New flow
            </Button>
          </>
        )
      }
    >
      <Failure error={error ?? acting.error} />
      {hasDraft(NEW) && (
        <Notice tone="warn">
          You have a new flow that is not saved. <Link href={`/flows/${NEW}`}>Go on with it</Link>
        </Notice>
      )}
      {isEmpty && (
        <Empty icon={WorkflowIcon} title="No flows yet">
          {mayEdit
            ? "Draw one, import an OpenAgentic or Agent Spec file, or begin with an example."
            : "Those that an editor makes will be listed here."}
        </Empty>
      )}
      {data && !isEmpty && (
        <>
          <div className="filters">
            <input
              type="search"
              aria-label="Search flows"
              placeholder="Search flows"
              value={search}
              onChange={({ target }) => {
                setSearch(target.value);
                setOffset(0);
              }}
            />
          </div>
          {data.total ? (
            <Table brief rows={data.workflows} columns={columns} keyOf={(flow) => flow.id} />
          ) : (
            <p className="none">No flow matches.</p>
          )}
          <Pager offset={offset} total={data.total} onChange={setOffset} />
        </>
      )}
      <PythonFlows />
      {mayEdit && (
        <>
          <h2 className="section">Examples</h2>
          <div className="tiles">
            {EXAMPLES.map((example) => (
              <button key={example.name} type="button" className="card" onClick={() => open(example)}>
                <strong>{example.name}</strong>
                <span className="muted">{example.description}</span>
              </button>
            ))}
          </div>
        </>
      )}
    </Page>
  );
}
