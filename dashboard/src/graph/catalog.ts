import { useContext } from "react";
import { useApi } from "../api/client";
import { MeContext } from "../api/session";
import type { NodeCatalog } from "../api/types";

export const useCatalog = () =>
  useApi<NodeCatalog>(useContext(MeContext) ? "/api/workflows/palette" : null, { revalidateOnFocus: false });

export const typeNamed = (catalog: NodeCatalog | undefined, name: string) =>
  catalog?.types.find((kind) => kind.type === name || kind.aliases.includes(name));
