import { X } from "lucide-react";
import { useContext, useEffect, useEffectEvent, useState } from "react";
import { useApi } from "../api/client";
import { MeContext } from "../api/session";
import { type FlowList, RUN_STATUSES } from "../api/types";
import { titleOf } from "../ui/format";
import { dayOf, type Filters, startOfDay } from "./filters";

const TYPING_MS = 250;
const WITH_CONTROLS = ["search", "status", "workflow_id", "started_by", "since"];
const WORDS: Record<string, (value: string) => string> = {
  label: (pair) => pair.replace("=", ": "),
  cause: () => "Failed for one cause",
  retried: (value) => (value === "false" ? "Not retried" : "Retried"),
  effects: (value) => `Effects ${value}`,
};

interface Props {
  filters: Filters;
  onChange: (changes: Filters) => void;
}

function Search({ value, onChange }: { value: string; onChange: (value: string) => void }) {
  const [typed, setTyped] = useState<string>();
  const apply = useEffectEvent((text: string) => {
    onChange(text);
    setTyped(undefined);
  });
  useEffect(() => {
    if (typed === undefined) return;
    const timer = setTimeout(() => apply(typed), TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  return (
    <input
      type="search"
      aria-label="Search runs"
      placeholder="Search inputs, labels and ids"
      maxLength={256}
      value={typed ?? value}
      onChange={({ target }) => setTyped(target.value)}
    />
  );
}

export function RunFilters({ filters, onChange }: Props) {
  const userId = useContext(MeContext)?.userId;
  const flows = useApi<FlowList>("/api/workflows?limit=200").data?.workflows;
  const chosen = (name: string) => String(filters[name] ?? "");
  const choice = (name: string, label: string, any: string, options: [string, string][]) => (
    <select aria-label={label} value={chosen(name)} onChange={({ target }) => onChange({ [name]: target.value })}>
      <option value="">{any}</option>
      {/* A link may name a value that is not offered. */}
      {[...new Map([[chosen(name), chosen(name)], ...options])].map(
        ([value, text]) =>
          value && (
            <option key={value} value={value}>
              {text}
            </option>
          ),
      )}
    </select>
  );
  const others = Object.entries(filters).filter(([name]) => !WITH_CONTROLS.includes(name));
  return (
    <>
      <div className="filters of-runs">
        <Search value={chosen("search")} onChange={(search) => onChange({ search })} />
        {choice(
          "status",
          "Status",
          "Any status",
          RUN_STATUSES.map((status) => [status, titleOf(status)]),
        )}
        {choice("workflow_id", "Flow", "Any flow", flows?.map((flow) => [flow.id, flow.name]) ?? [])}
        {choice("started_by", "Started by", "By anyone", [[userId ?? "", "By me"]])}
        <label className="prefixed">
          Since
          <input
            type="date"
            max="9999-12-31"
            value={dayOf(chosen("since"))}
            onChange={({ target }) => onChange({ since: target.value && startOfDay(target.value) })}
          />
        </label>
      </div>
      {others.length > 0 && (
        <div className="chips">
          {others.flatMap(([name, given]) =>
            [given ?? []].flat().map((value, _, all) => {
              const words = WORDS[name]?.(value) ?? `${titleOf(name)}: ${value}`;
              return (
                <button
                  key={`${name} ${value}`}
                  type="button"
                  aria-label={`Remove the filter ${words}`}
                  onClick={() => onChange({ [name]: all.filter((one) => one !== value) })}
                >
                  {words} <X size={13} aria-hidden />
                </button>
              );
            }),
          )}
        </div>
      )}
    </>
  );
}
