/** Tests of connections and models. */

import { refresh, useApi } from "../api/client";
import { send } from "../api/sending";
import type { Check, CheckList } from "../api/types";
import { moment, sentence } from "../ui/format";
import { Notice, Status } from "../ui/Notices";
import { Value } from "../ui/Value";
import { Report } from "./Report";

const CHECKS = "/api/admin/checks";

export function LastCheck({ among, name }: { among: keyof CheckList; name: string }) {
  const checks = useApi<CheckList>(CHECKS, { dedupingInterval: 100 }).data?.[among];
  if (!checks) return null;
  const check = Object.hasOwn(checks, name) ? checks[name] : undefined;
  return (
    <span title={check && `${moment(check.testedAt)}. ${check.advice ?? sentence(check.message)}`}>
      <Status status={check ? (check.ok ? "works" : "failed") : "not_tested"} />
    </span>
  );
}

function Outcome({ ok, message, advice }: Check) {
  if (ok) return <Notice tone="good">It works: {message}.</Notice>;
  return (
    <>
      <Notice tone="bad">{advice ?? sentence(message)}</Notice>
      {advice && (
        <details className="more">
          <summary>Technical details</summary>
          <Value title="The error" value={message} />
        </details>
      )}
    </>
  );
}

export function TestButton({ path, name }: { path: string; name: string }) {
  async function test() {
    const check = await send<Check>("POST", `${path}/${encodeURIComponent(name)}/test`);
    await refresh(CHECKS);
    return <Outcome {...check} />;
  }
  return <Report action="Test" slow="Testing…" title={`Test of ${name}`} make={test} />;
}
