import { useEffect, useState } from "react";
import { request, runPath } from "../api/client";
import { parse } from "../api/json";
import { keepReading, linesOf } from "../api/streams";
import type { ReplyPiece } from "../api/types";

/** A run's reply so far. Its events hold drafts that a check may yet refuse, and this holds none. */
export function useReply(id: string | undefined) {
  const [reply, setReply] = useState<{ id: string; text: string }>();
  useEffect(() => {
    if (!id) return;
    const stop = new AbortController();
    keepReading(stop.signal, async (signal) => {
      let text = "";
      for await (const lines of linesOf(await request("GET", `${runPath(id)}/reply`, undefined, { signal }))) {
        for (const piece of lines.map(parse<ReplyPiece>)) text = (piece.restarts ? "" : text) + piece.text;
        setReply({ id, text });
      }
      return true;
    }).catch(() => setReply(undefined));
    return () => stop.abort();
  }, [id]);
  return reply?.id === id ? reply?.text : undefined;
}
