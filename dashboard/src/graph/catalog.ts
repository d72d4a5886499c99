import { useContext } from "react";
import { useApi } from "../api/client";
import { MeContext } from "../api/session";
import type { Catalog } from "../api/types";

export const useCatalog = () =>
  useApi<Catalog>(useContext(MeContext) ? "/api/workflows/palette" : null, { revalidateOnFocus: false });

export const typeNamed = (catalog: Catalog | undefined, name: string) =>
  catalog?.types.find((kind) => kind.type === name || kind.aliases.includes(name));
