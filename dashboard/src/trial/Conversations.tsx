import { Trash2 } from "lucide-react";
import { useState } from "react";
import { flowPath, url, useApi } from "../api/client";
import { send } from "../api/sending";
import type { ConversationList } from "../api/types";
import { Button } from "../ui/Button";
import { counted } from "../ui/format";
import { Failure } from "../ui/Notices";
import { useAction } from "../ui/useAction";
import { When } from "../ui/When";

const BATCH = 30;

interface Props {
  flowId: string;
  trial: boolean;
  current: string | null;
  onChoose: (conversation: string | null) => void;
}

/** The user's conversations with a flow, each by its last message. */
export function Conversations({ flowId, trial, current, onChoose }: Props) {
  const [offset, setOffset] = useState(0);
  const path = `${flowPath(flowId)}/conversations`;
  const { data, error, mutate } = useApi<ConversationList>(`${path}?trial=${trial}&limit=${BATCH}&offset=${offset}`, {
    keepPreviousData: true,
  });
  const removing = useAction();
  const turns = data?.conversations ?? [];

  async function remove(id: string) {
    if (!confirm("Delete this conversation? The traces of its turns stay.")) return;
    await send("DELETE", path + url`/${id}?trial=${`${trial}`}`);
    if (id === current) onChoose(null);
    await mutate();
  }

  return (
    <section className="conversations" aria-label="Conversations">
      <h3>Conversations</h3>
      <Failure error={error ?? removing.error} />
      {data && !turns.length && <p className="hint">None yet.</p>}
      {turns.map(({ conversation_id: id, message, turn, started_at }) => (
        <div key={id} className="row" aria-current={id === current}>
          <button type="button" className="grow" onClick={() => onChoose(id)}>
            <span className="clamped">{message ?? "(erased)"}</span>
            <small className="muted">
              {counted(turn, "turn")} · <When instant={started_at} />
            </small>
          </button>
          {id === current && (
            <Button
              icon={Trash2}
              label="Delete this conversation"
              disabled={!removing.ready}
              onClick={() => removing.run(() => remove(id))}
            />
          )}
        </div>
      ))}
      <div className="row">
        {offset > 0 && <Button onClick={() => setOffset(offset - BATCH)}>Newer</Button>}
        {turns.length === BATCH && <Button onClick={() => setOffset(offset + BATCH)}>Older</Button>}
      </div>
    </section>
  );
}
