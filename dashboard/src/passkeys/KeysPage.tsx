import { Download, KeyRound, Plus, Trash2 } from "lucide-react";
import { useContext, useState } from "react";
import { refresh, saveFile, url, useApi } from "../api/client";
import { send } from "../api/sending";
import { MeContext, useMay } from "../api/session";
import type { ApproverKeyInfo, ApproverKeyList } from "../api/types";
import { Button } from "../ui/Button";
import { Empty, Failure, Notice } from "../ui/Notices";
import { Page } from "../ui/Page";
import { type Columns, Table } from "../ui/Table";
import { useAction } from "../ui/useAction";
import { When } from "../ui/When";
import { KEYS } from "./signing";
import { createPasskey, obstacle } from "./webauthn";

function Keys({ keys, namesUsers }: { keys: ApproverKeyInfo[]; namesUsers?: boolean }) {
  const removing = useAction();
  const remove = ({ id, fingerprint }: ApproverKeyInfo) =>
    removing.run(async () => {
      if (!confirm(`Remove the key ${fingerprint}? What it has signed stays valid.`)) return;
      await send("DELETE", KEYS + url`/${id}`).finally(() => refresh(KEYS));
    });
  const columns: Columns<ApproverKeyInfo> = {
    ...(namesUsers && { User: ({ userId }: ApproverKeyInfo) => userId }),
    Name: ({ name }) => name,
    Kind: ({ site }) => (site ? `Passkey for ${site}` : "SSH key"),
    Fingerprint: ({ fingerprint }) => <code title={fingerprint}>{fingerprint.slice(0, 19)}…</code>,
    Added: ({ createdAt }) => <When instant={createdAt} />,
    Actions: (key) => (
      <Button icon={Trash2} label="Remove this key" disabled={!removing.ready} onClick={() => remove(key)} />
    ),
  };
  return (
    <>
      <Table rows={keys} columns={columns} keyOf={({ id }) => id} />
      <Failure error={removing.error} />
    </>
  );
}

function NewPasskey({ enrolled }: { enrolled: ApproverKeyInfo[] }) {
  const me = useContext(MeContext);
  const [name, setName] = useState("");
  const adding = useAction();
  if (obstacle()) return <Notice tone="warn">{obstacle()}</Notice>;
  const add = () =>
    adding.run(async () => {
      const passkey = me && (await createPasskey(me, enrolled));
      await send("POST", KEYS, { ...passkey, name: name.trim() || undefined }).finally(() => refresh(KEYS));
      setName("");
    });
  return (
    <>
      <div className="row">
        <input
          className="grow"
          aria-label="Name of the device"
          placeholder="Name of the device (optional)"
          maxLength={256}
          value={name}
          onChange={({ target }) => setName(target.value)}
        />
        <Button icon={Plus} look="primary" disabled={!adding.ready} onClick={add}>
          Add passkey
        </Button>
      </div>
      <Failure error={adding.error} />
    </>
  );
}

export function KeysPage() {
  const may = useMay();
  const userId = useContext(MeContext)?.userId;
  const { data, error } = useApi<ApproverKeyList>(may("admin") ? `${KEYS}?all=true` : KEYS);
  const own = data?.keys.filter((key) => key.userId === userId) ?? [];
  const others = data?.keys.filter((key) => key.userId !== userId) ?? [];
  const handOver = () => saveFile("approver-keys.txt", own.map(({ line }) => `${line}\n`).join(""));
  return (
    <Page title="Signing keys" narrow>
      <p className="muted">
        You sign an approval with a key that only you hold. Hand the public half to your auditor yourself, and they can
        tell your approvals from any that someone else has made in your name.
      </p>
      <Failure error={error} />
      {data && may("approver") && <NewPasskey enrolled={own} />}
      {data && !own.length && (
        <Empty icon={KeyRound} title="You have no key yet">
          Add a passkey here, or an SSH key with <code>sealflow approver-keys add</code>.
        </Empty>
      )}
      {own.length > 0 && (
        <>
          <Keys keys={own} />
          <div className="row">
            <Button icon={Download} onClick={handOver}>
              Save for an auditor
            </Button>
          </div>
        </>
      )}
      {others.length > 0 && (
        <>
          <h2>Other people's keys</h2>
          <Keys keys={others} namesUsers />
        </>
      )}
    </Page>
  );
}
