import { ReactFlowProvider } from "@xyflow/react";
import { useEffect, useRef, useState } from "react";
import useSWR from "swr";
import { useLocation } from "wouter";
import { call, flowPath, randomId, url, useApi } from "../api/client";
import type { OneFlow, VersionList } from "../api/types";
import { useCatalog } from "../graph/catalog";
import { Loading } from "../ui/Notices";
import { Restricted } from "../ui/Roles";
import { Editor } from "./Editor";
import { type Draft, NEW } from "./useDraft";

export const BLANK = {
  name: "Untitled flow",
  nodes: [{ id: "start", type: "start", position: { x: 0, y: 0 }, data: { label: "Start" } }],
  edges: [],
};

async function newestOf([id]: [string, string]): Promise<Draft> {
  if (id === NEW) return { definition: BLANK };
  const [newest] = (await call<VersionList>("GET", `${flowPath(id)}/versions?limit=1`)).versions;
  if (!newest) throw new Error("This flow has no version.");
  return { definition: newest.definition, base: newest.version };
}

/** Another flow is another visit. A new flow's first save is not, so that whoever is typing is not interrupted. */
export function EditorPage({ id }: { id: string }) {
  const [visit, setVisit] = useState(() => ({ id, key: randomId() }));
  if (id !== visit.id) setVisit({ id, key: history.state?.visit === visit.key ? visit.key : randomId() });
  return (
    <Restricted need={id === NEW ? "editor" : "runner or viewer"}>
      <Visit key={visit.key} id={visit.id} visit={visit.key} />
    </Restricted>
  );
}

function Visit({ id, visit }: { id: string; visit: string }) {
  const [, navigate] = useLocation();
  const isOver = useRef(false);
  useEffect(
    () => () => {
      isOver.current = true;
    },
    [],
  );
  const moveTo = (savedId: string) =>
    isOver.current || navigate(url`/flows/${savedId}`, { replace: true, state: { visit } });
  // Each visit reads the newest version once: a cached one might since have been replaced.
  const [openedId] = useState(id);
  const opened = useSWR([openedId, visit], newestOf, { revalidateOnFocus: false, revalidateOnReconnect: false });
  const saved = useApi<OneFlow>(id === NEW ? null : flowPath(id));
  const catalog = useCatalog();
  if (!catalog.data || !opened.data || (id !== NEW && !saved.data))
    return <Loading error={opened.error ?? saved.error ?? catalog.error} />;
  return (
    <ReactFlowProvider>
      <Editor catalog={catalog.data} savedFlow={saved.data?.workflow} opened={opened.data} onCreated={moveTo} />
    </ReactFlowProvider>
  );
}
