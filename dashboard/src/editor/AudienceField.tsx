import { useId } from "react";
import { Field, Hint } from "../forms/Field";
import type { Audience } from "./useDraft";

const CHOICES = { public: "Everyone in the tenant", team: "A group", private: "Only its creator" };

/** Who sees the flow. A choice is sent with the next save. */
export function AudienceField({ audience, onChange }: { audience?: Audience; onChange: (chosen: Audience) => void }) {
  const id = useId();
  const group = audience?.group_id ?? null;
  const visibility = audience?.visibility ?? (group ? "team" : "public");
  return (
    <>
      <div className="field">
        <label htmlFor={id}>Visible to</label>
        <select
          id={id}
          value={visibility}
          onChange={({ target }) => onChange({ visibility: target.value as Audience["visibility"], group_id: group })}
        >
          {Object.entries(CHOICES).map(([value, words]) => (
            <option key={value} value={value}>
              {words}
            </option>
          ))}
        </select>
        <Hint text="It applies to the runs too, once you save. Its creator and administrators always see it." />
      </div>
      {visibility === "team" && (
        <Field
          label="Group"
          schema={{
            type: "string",
            "x-names": "group",
            description: "Without one, everyone in the tenant sees the flow.",
          }}
          value={group ?? undefined}
          onChange={(name) => onChange({ visibility, group_id: typeof name === "string" && name ? name : null })}
        />
      )}
    </>
  );
}
