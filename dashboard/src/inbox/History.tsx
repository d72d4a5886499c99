import { History as HistoryIcon } from "lucide-react";
import { useContext, useState } from "react";
import { useApi } from "../api/client";
import { MeContext } from "../api/session";
import type { AnyRequest, RequestHistory } from "../api/types";
import { Button } from "../ui/Button";
import { Empty, Failure, toneOf } from "../ui/Notices";
import { PAGE_SIZE } from "../ui/Page";
import { When } from "../ui/When";
import { RequestDetails } from "./RequestDetails";
import { outcomeOf, titleOfRequest } from "./requestText";

/** The requests that were put to this user and no longer wait for them. */
export function History() {
  const [offset, setOffset] = useState(0);
  const path = `/api/workflows/requests/history?limit=${PAGE_SIZE}&offset=${offset}`;
  const { data, error } = useApi<RequestHistory>(path, { keepPreviousData: true });
  const [opened, setOpened] = useState<AnyRequest>();
  const userId = useContext(MeContext)?.userId;
  const requests = data?.requests ?? [];
  return (
    <>
      <Failure error={error} />
      {data && !requests.length && (
        <Empty icon={HistoryIcon} title={offset ? "There are no more" : "Nothing yet"}>
          What you were asked in the last 30 days appears here once it no longer waits for you.
        </Empty>
      )}
      {requests.length > 0 && (
        <div className="card links past">
          {requests.map((request) => {
            const [status, words] = outcomeOf(request, userId) ?? ["waiting", "It waits for others"];
            return (
              <button key={request.id} type="button" onClick={() => setOpened(request)}>
                <span className="grow">
                  <strong className="clamped">{titleOfRequest(request)}</strong>
                  <span className="hint">
                    {[request.workflowName, request.startedBy].filter(Boolean).join(" · ")} ·{" "}
                    <When instant={request.createdAt} />
                  </span>
                </span>
                <span className="status" data-tone={toneOf(status)} title={words}>
                  {words.split(", as ")[0]}
                </span>
              </button>
            );
          })}
        </div>
      )}
      <div className="row end">
        {offset > 0 && <Button onClick={() => setOffset(offset - PAGE_SIZE)}>Newer</Button>}
        {requests.length === PAGE_SIZE && <Button onClick={() => setOffset(offset + PAGE_SIZE)}>Older</Button>}
      </div>
      {opened && (
        <RequestDetails
          request={requests.find(({ id }) => id === opened.id) ?? opened}
          onClose={() => setOpened(undefined)}
        />
      )}
    </>
  );
}
