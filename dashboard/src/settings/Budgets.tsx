import { useState } from "react";
import { useApi } from "../api/client";
import { type Members, membersOf } from "../api/json";
import { send } from "../api/sending";
import type { CurrentSettings } from "../api/types";
import { FoldingContext } from "../forms/context";
import { Form } from "../forms/Form";
import { amended } from "../forms/schema";
import { Failure, Notice } from "../ui/Notices";
import { useBodies } from "./openapi";
import { Spending } from "./Spending";

const SETTINGS = "/api/admin/settings";
const WORDING = {
  rates: {
    description: "In US dollars for a million tokens. Choose one of your models, or type a provider's name for one.",
  },
  agentTools: { description: "For an agent in a Python flow that names no tools of its own." },
};

export function Budgets() {
  const { data, error, isValidating, mutate } = useApi<CurrentSettings>(SETTINGS, { revalidateOnFocus: false });
  const schema = useBodies()("PUT", SETTINGS);
  const [saved, setSaved] = useState(false);
  // The form begins with a fresh reading, and a later one does not take away what was typed.
  const [initial, setInitial] = useState<Members>();
  if (!initial && data && !isValidating) setInitial(data.settings);

  async function save(values: Members) {
    setSaved(false);
    const cleared = Object.fromEntries(Object.keys(schema?.properties ?? {}).map((name) => [name, null]));
    await mutate(send("PUT", SETTINGS, { ...cleared, ...values }), { revalidate: false });
    setSaved(true);
  }

  return (
    <>
      <Spending budget={membersOf(data?.settings.monthlyBudget).maxCost as number | undefined} />
      <section className="card stack limits">
        <h2>Budgets, rates and limits</h2>
        <Failure error={error} />
        {initial && schema && (
          <FoldingContext value>
            <Form schema={amended(schema, WORDING)} initial={initial} submit="Save" onSubmit={save} />
          </FoldingContext>
        )}
        {saved && <Notice tone="good">Saved.</Notice>}
      </section>
    </>
  );
}
