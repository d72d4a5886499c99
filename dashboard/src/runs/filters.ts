/** The filters of the list of runs. They are kept in its address, so that Back, a reload and a link keep them. */
import { useHashLocation } from "wouter/use-hash-location";

export type Filters = Record<string, string | string[] | undefined>;

export const FILTERED = "/runs/where/";

export const queryOf = (filters: Filters) =>
  new URLSearchParams(
    Object.entries(filters).flatMap(([name, values]) =>
      [values ?? []].flat().flatMap((one) => (one ? [[name, one]] : [])),
    ),
  ).toString();

export function runsWhere(filters: Filters) {
  const query = queryOf(filters);
  return query ? FILTERED + query : "/runs";
}

export function useFilters() {
  // The router's own location is partly unescaped, which would spoil a value with a percent sign.
  const [location, navigate] = useHashLocation();
  const given = new URLSearchParams(location.startsWith(FILTERED) ? location.slice(FILTERED.length) : "");
  const { offset, label, ...single }: Record<string, string | undefined> = Object.fromEntries(given);
  const filters: Filters = label ? { ...single, label: given.getAll("label") } : single;
  return {
    filters,
    offset: Number(offset) || 0,
    change: (changes: Filters) => navigate(runsWhere({ ...filters, ...changes }), { replace: true }),
  };
}

/** The start of a day where the user is, as `YYYY-MM-DD` names it. */
export const startOfDay = (day: string) => new Date(`${day}T00:00`).toISOString();

export function dayOf(instant: string | number) {
  const date = new Date(instant);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 10) ?? "";
}
