import { ChevronDown } from "lucide-react";
import { useMemo, useState } from "react";
import type { NodeCatalog } from "../api/types";
import { TypeIcon } from "../graph/TypeIcon";
import { Button } from "../ui/Button";
import { type Entry, entriesOf, matching } from "./stencils";
import { type Stencil, useTools } from "./tools";
import { keepInView, useChoosing } from "./useChoosing";

export const DRAGGED = "application/x-sealflow-node";

interface Props {
  catalog: NodeCatalog;
  /** Where a node is wanted at a certain spot: whether one could stand there. */
  fits?: (stencil: Stencil) => boolean;
  onAdd: (stencil: Stencil) => void;
}

/** The common nodes, and by search or on request, all node types and tools. */
export function Palette({ catalog, fits, onAdd }: Props) {
  const [search, setSearch] = useState("");
  const [showsAll, setShowsAll] = useState(false);
  const offered = useTools(!fits);
  const all = useMemo(() => entriesOf(catalog, offered?.tools), [catalog, offered]);
  const entries = all.filter(({ stencil }) => fits?.(stencil) ?? true);
  const isSearching = Boolean(search.trim());
  const found = isSearching ? matching(entries, search) : entries.filter(({ isCommon }) => isCommon || showsAll);
  const { index, onKeyDown } = useChoosing(isSearching ? found : [], search, add);

  function add({ stencil }: Entry) {
    onAdd(stencil);
    setSearch("");
  }

  const buttonFor = (entry: Entry) => {
    const isActive = isSearching && entry === found[index];
    return (
      <button
        key={JSON.stringify(entry.stencil)}
        ref={isActive ? keepInView : undefined}
        type="button"
        className="entry"
        title={entry.description}
        data-active={isActive}
        draggable={!fits}
        onDragStart={({ dataTransfer }) => dataTransfer.setData(DRAGGED, JSON.stringify(entry.stencil))}
        onClick={() => add(entry)}
      >
        <TypeIcon type={entry.stencil.type} group={entry.group} />
        <span className="grow">
          {entry.name}
          {(fits || isSearching) && <small aria-hidden>{entry.description.replaceAll("`", "")}</small>}
        </span>
      </button>
    );
  };
  return (
    <form className="palette" aria-label={fits ? "Nodes" : "Palette"} onSubmit={(event) => event.preventDefault()}>
      <input
        type="search"
        aria-label={fits ? "Search for a node" : "Search nodes"}
        placeholder={fits ? "Search nodes and tools" : "Search nodes"}
        value={search}
        onChange={({ target }) => setSearch(target.value)}
        onKeyDown={onKeyDown}
      />
      <div className="entries">
        {isSearching
          ? found.map(buttonFor)
          : [...Map.groupBy(found, (entry) => entry.heading)].map(([heading, members]) => (
              <section key={heading}>
                <h2>{heading}</h2>
                {members.map(buttonFor)}
              </section>
            ))}
        {!found.length && <p className="hint">Nothing matches.</p>}
        {!isSearching && !showsAll && (
          <Button icon={ChevronDown} look="quiet" onClick={() => setShowsAll(true)}>
            All {entries.length} nodes and tools
          </Button>
        )}
        {Object.entries(offered?.unreachable ?? {}).map(([server, cause]) => (
          <p key={server} className="hint">
            The tools of {server} are missing: {cause}
          </p>
        ))}
      </div>
    </form>
  );
}
