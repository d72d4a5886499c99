import { useState } from "react";
import type { NodeCatalog } from "../api/types";
import { TypeIcon } from "../graph/TypeIcon";
import { titleOf } from "../ui/format";
import { type Stencil, useTools } from "./tools";

export const DRAGGED = "application/x-sealflow-node";

const FIRST_GROUPS = ["Orchestration", "Control", "Models", "Agents", "People", "Tools", "Data"];
const rank = (group: string) => (FIRST_GROUPS.includes(group) ? FIRST_GROUPS.indexOf(group) : FIRST_GROUPS.length);

export function Palette({ catalog, onAdd }: { catalog: NodeCatalog; onAdd: (stencil: Stencil) => void }) {
  const [search, setSearch] = useState("");
  const offered = useTools(true);
  const entries = [
    ...catalog.types
      .toSorted((one, other) => rank(one.group) - rank(other.group) || Number(other.starts) - Number(one.starts))
      .map((kind) => ({
        heading: kind.group,
        name: titleOf(kind.type),
        description: kind.description,
        group: kind.group,
        stencil: { type: kind.type, data: { label: titleOf(kind.type) } },
      })),
    ...(offered?.tools ?? []).map(({ source, name, description, node }) => ({
      heading: `${titleOf(source)} tools`,
      name,
      description,
      group: "Tools",
      stencil: { type: node.type, data: { label: name, ...node.data } },
    })),
  ];
  const words = search.toLowerCase().split(/[\s_]+/);
  const matches = (...texts: string[]) => words.every((word) => texts.join(" ").toLowerCase().includes(word));
  const found = entries
    .filter((entry) => matches(entry.name, entry.heading, entry.description))
    .sort((one, other) => Number(matches(other.name)) - Number(matches(one.name)));
  return (
    <aside className="palette" aria-label="Palette">
      <input
        type="search"
        aria-label="Search nodes"
        placeholder="Search nodes"
        value={search}
        onChange={({ target }) => setSearch(target.value)}
        onKeyDown={({ key }) => {
          if (key !== "Enter" || !found[0]) return;
          onAdd(found[0].stencil);
          setSearch("");
        }}
      />
      <div className="entries">
        {[...Map.groupBy(found, (entry) => entry.heading)].map(([heading, members]) => (
          <section key={heading}>
            <h2>{heading}</h2>
            {members.map(({ name, description, group, stencil }) => (
              <button
                key={JSON.stringify(stencil)}
                type="button"
                title={description}
                draggable
                onDragStart={({ dataTransfer }) => dataTransfer.setData(DRAGGED, JSON.stringify(stencil))}
                onClick={() => {
                  onAdd(stencil);
                  setSearch("");
                }}
              >
                <TypeIcon type={stencil.type} group={group} />
                <span>{name}</span>
              </button>
            ))}
          </section>
        ))}
        {!found.length && <p className="hint">Nothing matches.</p>}
        {Object.entries(offered?.unreachable ?? {}).map(([server, cause]) => (
          <p key={server} className="hint">
            The tools of {server} are missing: {cause}
          </p>
        ))}
      </div>
    </aside>
  );
}
