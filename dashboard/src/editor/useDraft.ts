import { useEffect, useMemo, useRef, useState } from "react";
import { type Members, parse } from "../api/json";
import type { FlowInfo } from "../api/types";

export const NEW = "new";
const MOST_UNDOS = 200;
const keyOf = (id: string) => `sealflow.draft.${id}`;

export type Audience = Pick<FlowInfo, "visibility" | "group_id">;

/** A definition, and the version of the saved flow that it was made from. */
export interface Draft {
  definition: Members;
  base?: number;
  /** Who is to see the flow, if that was changed. */
  audience?: Audience;
  /** What was typed as its name. That of a copy differs from its definition's, so typing the latter is a change too. */
  name?: string;
  /** A new flow's first save, until the server has answered it. */
  firstSave?: { body: object; sent: Draft };
}

/** Unsaved work outlasts a reload and a visit to another view. Without a draft, what was kept is dropped. */
export function keepDraft(id: string, draft?: Draft) {
  sessionStorage.removeItem(keyOf(id));
  if (draft) sessionStorage.setItem(keyOf(id), JSON.stringify(draft));
}

function keepIfItFits(id: string, draft?: Draft) {
  try {
    keepDraft(id, draft);
  } catch {
    // It is larger than the browser keeps, which leaves the warning before a reload.
  }
}

export const hasDraft = (id: string) => sessionStorage.getItem(keyOf(id)) !== null;

interface History {
  past: Members[];
  now: Members;
  future: Members[];
  topic?: string;
}

export function useDraft(openedId: string, opened: Draft, savedName?: string) {
  const [id, setId] = useState(openedId);
  const [kept] = useState(() => parse<Draft | null>(sessionStorage.getItem(keyOf(id)) ?? "null"));
  const [saved, setSaved] = useState({ definition: opened.definition, base: kept?.base ?? opened.base });
  const [{ past, now, future }, setHistory] = useState<History>({
    past: [],
    now: (kept ?? opened).definition,
    future: [],
  });
  const [audience, setAudience] = useState(kept?.audience);
  const [typedName, setTypedName] = useState(kept?.name);
  const name = typedName === now.name ? typedName : undefined;
  const isRenamed = name !== undefined && name !== savedName;
  const [firstSave, setFirstSave] = useState(kept?.firstSave);
  const edited = useMemo(() => JSON.stringify(now) !== JSON.stringify(saved.definition), [now, saved]);
  const unsaved = useRef<Draft>(undefined);

  useEffect(() => {
    const draft = { definition: now, base: saved.base, audience, name, firstSave };
    unsaved.current = edited || audience || firstSave || isRenamed ? draft : undefined;
    keepIfItFits(id, unsaved.current);
    const warn = (event: Event) => unsaved.current && event.preventDefault();
    addEventListener("beforeunload", warn);
    return () => removeEventListener("beforeunload", warn);
  }, [id, now, edited, saved, audience, name, isRenamed, firstSave]);

  /** What was changed while `sent` was on its way stays unsaved. */
  function markSaved(sent: Draft) {
    setSaved({ definition: sent.definition, base: sent.base });
    setAudience((chosen) => (chosen === sent.audience ? undefined : chosen));
    setTypedName((typed) => (typed === sent.definition.name ? undefined : typed));
  }

  /** Changes in a row with the same `topic`, such as the letters of a word, are undone together. */
  const change = (next: Members, topic?: string) =>
    setHistory((before) => ({
      past: topic && topic === before.topic ? before.past : [...before.past, before.now].slice(-MOST_UNDOS),
      now: next,
      future: [],
      topic,
    }));

  return {
    definition: now,
    audience,
    setAudience,
    firstSave,
    setFirstSave,
    saved,
    edited: edited || isRenamed,
    markSaved,
    /** After a first save. It moves what is kept at once, as the editor may have been left meanwhile. */
    moveTo(savedId: string, sent: Draft) {
      if (sessionStorage.getItem(keyOf(id)) === JSON.stringify(unsaved.current)) keepDraft(id);
      keepIfItFits(savedId, unsaved.current && { ...unsaved.current, base: sent.base, firstSave: undefined });
      setId(savedId);
      setFirstSave(undefined);
      markSaved(sent);
    },
    change,
    name,
    rename(typed: string) {
      setTypedName(typed);
      change({ ...now, name: typed }, "name");
    },
    undo: past.length
      ? () => setHistory({ past: past.slice(0, -1), now: past.at(-1) ?? now, future: [now, ...future] })
      : undefined,
    redo: future.length
      ? () => setHistory({ past: [...past, now], now: future[0] ?? now, future: future.slice(1) })
      : undefined,
  };
}

export type Editing = ReturnType<typeof useDraft>;
