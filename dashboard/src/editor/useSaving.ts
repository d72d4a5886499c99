import { useRef, useState } from "react";
import { mutate } from "swr";
import { ApiError, flowPath, refresh } from "../api/client";
import { asText } from "../api/json";
import { isRefusal, send } from "../api/sending";
import type { FlowInfo, FlowSaved, OneVersion } from "../api/types";
import { useAction } from "../ui/useAction";
import type { Editing } from "./useDraft";

/** Every change names the version that the draft was made from, and the server refuses it if there is a newer one. */
export function useSaving(draft: Editing, savedFlow: FlowInfo | undefined, onCreated: (id: string) => void) {
  const { definition, audience, saved, markSaved } = draft;
  const dirty = draft.edited || audience !== undefined;
  const renamed = !savedFlow || (definition.name !== undefined && definition.name !== saved.definition.name);
  const name = draft.name ?? (renamed ? asText(definition.name ?? "Untitled flow") : savedFlow.name);
  const isLive = savedFlow?.published && savedFlow.active_version === saved.base;
  const description = typeof definition.description === "string" ? definition.description : undefined;
  const body = { name, description, definition, ...audience };
  const [writing, setWriting] = useState(false);

  /** A first save whose reply was lost is sent again as it was, so that later edits make no second flow. */
  async function create() {
    const current = { definition, audience };
    const { body: first, sent } = draft.firstSave ?? { body, sent: current };
    draft.setFirstSave({ body: first, sent });
    const made = await send<FlowSaved>("POST", "/api/workflows", { ...first, draft: true }, { lasting: true }).catch(
      (error) => {
        if (isRefusal(error)) draft.setFirstSave(undefined);
        throw error;
      },
    );
    const { id, latest_version: base } = made.workflow;
    await mutate(flowPath(id), made, { revalidate: false });
    const changed = JSON.stringify(sent) !== JSON.stringify(current);
    draft.moveTo(id, { ...(changed ? sent : current), base });
    onCreated(id);
    return { id, base, changed };
  }

  async function write<T>(method: string, id: string, route: string, sent: object) {
    setWriting(true);
    try {
      const reply = await send<T>(method, flowPath(id) + route, sent);
      await refresh(flowPath(id));
      return reply;
    } catch (error) {
      if (error instanceof ApiError && error.status === 409) await refresh(flowPath(id));
      throw error;
    } finally {
      setWriting(false);
    }
  }

  async function save(as: "draft" | "published") {
    const { id, base, changed } = savedFlow ? { id: savedFlow.id, base: saved.base, changed: dirty } : await create();
    if (changed) {
      const reply = await write<FlowSaved>("PUT", id, "", { ...body, draft: as === "draft", base_version: base });
      markSaved({ definition, audience, base: reply.workflow.latest_version });
    } else if (as === "published") {
      await write("PUT", id, `/versions/${base}/activate`, { base_version: base });
    }
  }

  async function restore(id: string, number: number) {
    const route = `/versions/${number}/restore`;
    const { version } = await write<OneVersion>("POST", id, route, { base_version: saved.base });
    draft.change(version.definition);
    markSaved({ definition: version.definition, base: version.version });
  }

  const { busy, ready, error, run } = useAction();
  const isStale = !writing && savedFlow !== undefined && savedFlow.latest_version > (saved.base ?? Infinity);
  const tried = useRef({ definition, saved });
  if (busy) tried.current = { definition, saved };
  // A refusal is of what was sent, so an edit takes it away, and so does the news of a newer version.
  const stillHolds = !isStale && tried.current.definition === definition && tried.current.saved === saved;
  return {
    ready,
    error: stillHolds ? error : undefined,
    run,
    name,
    save,
    restore,
    isStale,
    standing: dirty || !savedFlow ? "unsaved" : isStale ? "out_of_date" : isLive ? "published" : "draft",
  };
}

export type Saving = ReturnType<typeof useSaving>;
