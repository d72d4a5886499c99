import { useApi } from "../api/client";
import { type Need, useMay } from "../api/session";
import { type Definitions, resolve, type Schema } from "../forms/schema";

interface Operation {
  "x-role"?: Need | "any";
  requestBody?: { content: { "application/json": { schema: Schema } } };
}

interface Description {
  paths: Record<string, Record<string, Operation>>;
  components: { schemas: Definitions };
}

const unnamed = (template: string) => template.replace(/\{\w+\}/g, "{}");

/**
 * Finds the schema of a route's body in the API's own description, so that forms follow the server.
 * It is empty for a route that takes none, and undefined for one that the user's roles do not allow.
 */
export function useBodies() {
  const api = useApi<Description>("/openapi.json", { revalidateOnFocus: false, revalidateIfStale: false }).data;
  const may = useMay();
  return (method: string, path: string): Schema | undefined => {
    const routes = Object.entries(api?.paths ?? {}).filter(([template]) => unnamed(template) === unnamed(path));
    const operation = routes.map(([, methods]) => methods[method.toLowerCase()]).find(Boolean);
    const need = operation?.["x-role"] ?? "any";
    if (!operation || (need !== "any" && !may(need))) return undefined;
    const $defs = api?.components.schemas ?? {};
    return { ...resolve(operation.requestBody?.content["application/json"].schema ?? {}, $defs), $defs };
  };
}
