import { SquareFunction } from "lucide-react";
import { Link, useLocation } from "wouter";
import { url, useApi } from "../api/client";
import type { Members } from "../api/json";
import { launch } from "../api/sending";
import type { OneGraph, RegisteredFlowList } from "../api/types";
import { GraphView } from "../graph/GraphView";
import { TypeIcon } from "../graph/TypeIcon";
import { InputForm } from "../trial/InputForm";
import { Empty, Loading, Status } from "../ui/Notices";
import { IfMay } from "../ui/Roles";

const PATH = "/api/v1/ai/agent/graph";

const usePythonFlows = () =>
  useApi<RegisteredFlowList>(`${PATH}/flows`, {
    shouldRetryOnError: false,
  });

/** The flows that `--app` has registered. */
export function PythonFlows() {
  const flows = usePythonFlows().data?.flows;
  if (!flows?.length) return null;
  return (
    <>
      <h2 className="section">Written in Python</h2>
      <div className="tiles">
        {flows.map(({ name, description }) => (
          <Link key={name} className="card" href={url`/python/${name}`}>
            <strong>{name}</strong>
            <span className="muted">{description}</span>
          </Link>
        ))}
      </div>
    </>
  );
}

/** A function has no graph before it runs. The first of its node's tools is its own code, and the others it may call. */
const FunctionOutline = ({ name, tools }: { name: string; tools: string[] }) => (
  <div className="page narrow stack outline">
    <Empty icon={SquareFunction} title={`${name} is a function`}>
      Its code decides what comes next, so its steps are drawn in a run, as it takes them.
    </Empty>
    {tools.length > 0 && <h2>Tools that it names</h2>}
    <div className="tiles">
      {tools.map((tool) => (
        <div key={tool} className="card-node">
          <TypeIcon type="tool" group="Tools" />
          <strong>{tool}</strong>
        </div>
      ))}
    </div>
  </div>
);

export function PythonFlowPage({ name }: { name: string }) {
  const { data, error } = useApi<OneGraph>(PATH + url`/flows/${name}`);
  const [, navigate] = useLocation();
  const about = usePythonFlows().data?.flows.find((flow) => flow.name === name);
  if (!data) return <Loading error={error} />;

  async function start(input: Members) {
    navigate(url`/runs/${await launch(`${PATH}/run?async=true`, { flow_type: name, input_data: input })}`);
  }

  const [only, ...others] = data.graph.nodes;
  const steps = only?.type === "function" && !others.length ? (only.tools ?? []).slice(1) : undefined;
  return (
    <div className="workspace">
      <title>{`${name} · sealflow`}</title>
      <header className="bar">
        <h1>{name}</h1>
        <Status status="read_only" />
      </header>
      <div className="split">
        <div className="stage">
          {steps ? (
            <FunctionOutline name={name} tools={steps} />
          ) : (
            <GraphView graph={data.graph} marks={new Map([[about?.entry_node ?? "", { status: "runs_first" }]])} />
          )}
        </div>
        <aside className="panel stack" aria-label="Details">
          <div>
            <h2>{about?.description || "Written in Python"}</h2>
            {!steps && <p className="hint">Each node chooses the next as it runs, so edges appear only in a run.</p>}
          </div>
          <IfMay need="runner">
            <InputForm schema={data.form} submit="Run" onSubmit={start} />
          </IfMay>
        </aside>
      </div>
    </div>
  );
}
