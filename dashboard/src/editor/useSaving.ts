import { useRef, useState } from "react";
import { useLocation } from "wouter";
import { call, flowPath, refresh, url } from "../api/client";
import { asText } from "../api/json";
import type { Audience, Workflow } from "../api/types";
import { useAction } from "../ui/useAction";
import { type Editing, keepDraft, NEW } from "./useDraft";

export function useSaving({ definition, saved, dirty: edited, markSaved }: Editing, workflow?: Workflow) {
  const [, navigate] = useLocation();
  const [chosen, choose] = useState<Audience>();
  const dirty = edited || chosen !== undefined;
  const renamed = !workflow || (definition.name !== undefined && definition.name !== saved.definition.name);
  const name = renamed ? asText(definition.name ?? "Untitled flow") : workflow.name;
  const isLive = workflow?.published && workflow.active_version === saved.base;

  /** The server refuses if someone has saved since the version that this draft was made from. */
  async function save(as: "draft" | "published") {
    const description = typeof definition.description === "string" ? definition.description : undefined;
    const body = { name, description, definition, draft: as === "draft", base_version: saved.base, ...chosen };
    if (!workflow) {
      const made = await call<{ workflow: Workflow }>("POST", "/api/workflows", body);
      keepDraft(NEW);
      return navigate(url`/flows/${made.workflow.id}`, { replace: true });
    }
    if (dirty) {
      markSaved(
        definition,
        (await call<{ workflow: Workflow }>("PUT", flowPath(workflow.id), body)).workflow.latest_version,
      );
    } else if (as === "published") {
      await call("PUT", `${flowPath(workflow.id)}/versions/${saved.base}/activate`);
    }
    await refresh(flowPath(workflow.id));
    choose((now) => (now === chosen ? undefined : now));
  }

  const { busy, error, run } = useAction();
  const tried = useRef(definition);
  if (busy) tried.current = definition;
  // A refusal is of the definition that was sent, so an edit takes it away.
  return {
    busy,
    error: tried.current === definition ? error : undefined,
    run,
    name,
    save,
    audience: chosen ?? workflow,
    choose,
    standing: dirty || !workflow ? "unsaved" : isLive ? "published" : "draft",
  };
}

export type Saving = ReturnType<typeof useSaving>;
