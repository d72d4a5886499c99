import { useEffect, useState } from "react";
import { runPath, useApi } from "../api/client";
import type { AnyRequest, RequestList } from "../api/types";
import type { Run } from "../runs/useRun";
import { RequestCard } from "./RequestCard";

/** A card for each request that was ever open here. None leaves or changes its place, and new ones come last. */
export function RequestCards({ open, namesFlow }: { open: AnyRequest[]; namesFlow?: boolean }) {
  const [seen] = useState(() => new Map<string, AnyRequest>());
  for (const request of open) seen.set(request.id, request);
  const listed = new Set(open);
  return [...seen.values()].map((request) => (
    <RequestCard key={request.id} request={request} listed={listed.has(request)} namesFlow={namesFlow} />
  ));
}

/** What one run asks of people. */
export function OpenRequests({ id, run: { progress } }: { id: string; run: Run }) {
  const asks = !progress.ending && progress.steps.some((step) => !step.end && step.asks?.size);
  const { data, mutate } = useApi<RequestList>(asks ? `${runPath(id)}/requests` : null);
  const seen = asks ? progress.count : 0;
  useEffect(() => {
    if (seen) mutate();
  }, [seen, mutate]);
  return <RequestCards key={id} open={data?.requests ?? []} />;
}
