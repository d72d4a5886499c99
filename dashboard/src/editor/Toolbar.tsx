import { useReactFlow } from "@xyflow/react";
import { Download, Network, Redo2, Undo2, Upload } from "lucide-react";
import { saveFile } from "../api/client";
import { type Members, pretty } from "../api/json";
import { useMay } from "../api/session";
import type { NodeCatalog } from "../api/types";
import { FIT } from "../graph/Canvas";
import { Button, FileButton } from "../ui/Button";
import { counted } from "../ui/format";
import { Status } from "../ui/Notices";
import { isDrawing } from "./definition";
import { tidied } from "./placing";
import type { Editing } from "./useDraft";
import type { Saving } from "./useSaving";
import { useShortcuts } from "./useShortcuts";
import { readFlowFile, rewrap } from "./wrappers";

interface Props {
  draft: Editing;
  saving: Saving;
  catalog: NodeCatalog;
  errors: number;
  onShowErrors: () => void;
}

export function Toolbar({ draft, saving, catalog, errors, onShowErrors }: Props) {
  const { definition, change, undo, redo } = draft;
  const { name, standing, ready, save, run } = saving;
  const maySave = ready && !saving.isStale;
  const { fitView } = useReactFlow();
  const mayEdit = useMay()("editor");
  const saveDraft = standing === "unsaved" && maySave ? () => run(() => save("draft")) : undefined;
  useShortcuts({ "mod+z": undo, "mod+shift+z": redo, "mod+y": redo });
  useShortcuts({ "mod+s": () => saveDraft?.() }, { whileTyping: true });

  function show(changed: Members) {
    change(changed);
    requestAnimationFrame(() => fitView(FIT));
  }

  return (
    <header className="bar">
      <title>{`${name} · sealflow`}</title>
      <h1 className="unseen">{name}</h1>
      <input
        className="name"
        aria-label="Name of the flow"
        value={name}
        readOnly={!mayEdit}
        onChange={({ target }) => draft.rename(target.value)}
      />
      <Status status={standing} />
      {errors > 0 && (
        <button type="button" className="status" data-tone="bad" onClick={onShowErrors}>
          {counted(errors, "error")}
        </button>
      )}
      <span className="grow" />
      <div className="row">
        {mayEdit && (
          <>
            <Button icon={Undo2} label="Undo" disabled={!undo} onClick={undo} />
            <Button icon={Redo2} label="Redo" disabled={!redo} onClick={redo} />
            {isDrawing(definition) && (
              <Button icon={Network} label="Tidy the layout" onClick={() => show(tidied(definition, catalog))} />
            )}
            <FileButton
              icon={Upload}
              label="Replace with a file"
              disabled={!ready}
              onFile={(file) => run(async () => show(await readFlowFile(file)))}
            />
          </>
        )}
        <Button
          icon={Download}
          label="Export"
          onClick={() => saveFile(`${name}.json`, `${pretty(rewrap(definition))}\n`)}
        />
        {mayEdit && (
          <>
            <Button disabled={!saveDraft} onClick={saveDraft}>
              Save draft
            </Button>
            <Button
              look="primary"
              disabled={!maySave || standing === "published"}
              onClick={() => run(() => save("published"))}
            >
              Publish
            </Button>
          </>
        )}
      </div>
    </header>
  );
}
