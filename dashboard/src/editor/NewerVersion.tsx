import { GitCompareArrows } from "lucide-react";
import { useEffect, useState } from "react";
import { flowPath, useApi } from "../api/client";
import { asText } from "../api/json";
import type { FlowInfo, FlowVersion, OneVersion } from "../api/types";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { moment } from "../ui/format";
import { Failure, Notice } from "../ui/Notices";
import { Comparison } from "./Comparison";
import type { Editing } from "./useDraft";

/** The flow was saved elsewhere since this draft began. Nothing is saved from here until one of the two is chosen. */
export function NewerVersion({ savedFlow, draft }: { savedFlow: FlowInfo; draft: Editing }) {
  const path = `${flowPath(savedFlow.id)}/versions`;
  const { data, error } = useApi<OneVersion>(`${path}/${savedFlow.latest_version}`);
  const [comparing, setComparing] = useState(false);
  const theirs = data?.version;
  const { definition, audience } = draft;

  function keepMine({ definition, version }: FlowVersion) {
    const isInForce = audience?.visibility === savedFlow.visibility && audience?.group_id === savedFlow.group_id;
    draft.markSaved({ definition, base: version, audience: isInForce ? audience : undefined });
  }

  function takeTheirs({ definition, version }: FlowVersion) {
    draft.change(definition);
    draft.markSaved({ definition, base: version, audience });
  }

  // After a lost reply, the newer version is this very draft.
  const isMine = theirs && asText(theirs.definition) === asText(definition);
  useEffect(() => {
    if (isMine) keepMine(theirs);
  });
  if (!theirs || isMine) return <Failure error={error} />;

  const choices = (
    <>
      <Button title="Go on with the canvas. Your next save comes after theirs" onClick={() => keepMine(theirs)}>
        Keep mine
      </Button>
      <Button title="Put their version on the canvas. Undo brings yours back" onClick={() => takeTheirs(theirs)}>
        Take theirs
      </Button>
    </>
  );
  return (
    <>
      <Notice tone="warn" icon={GitCompareArrows}>
        <div className="row wrap spread">
          <p>
            <strong>
              {theirs.created_by ?? "Someone"} saved version {theirs.version}
            </strong>{" "}
            ({moment(theirs.created_at)}), after you began. Choose one to go on with, and then save.
          </p>
          <div className="row">
            <Button onClick={() => setComparing(true)}>Compare</Button>
            {!comparing && choices}
          </div>
        </div>
      </Notice>
      {comparing && (
        <Dialog title={`What keeping yours changes in version ${theirs.version}`} onClose={() => setComparing(false)}>
          <Comparison path={path} from={theirs.version} to={definition} />
          <div className="row">{choices}</div>
        </Dialog>
      )}
    </>
  );
}
