/** The server names a setting as the API does. A form names it by its label. */

import { titleOf } from "../ui/format";
import { resolve, type Schema } from "./schema";

/** Remedies that only repeat their cause, or that are a regular expression. */
const NEEDLESS_FIX = /\. Fix: (give '.*' a value|correct ('.*'|the settings)|make it match .*)$/gm;

/** pydantic makes a title out of each name, and loses its word breaks. Only a title that says more is used. */
export function labelOf(name: string, { title }: Schema) {
  const letters = (text: string) => text.toLowerCase().replace(/[ _-]/g, "");
  return title && letters(title) !== letters(name) ? title : titleOf(name);
}

/** By name, the label of each field of a form, at any depth. The outer of two namesakes counts. */
function labelsIn(form: Schema) {
  const labels = new Map<string, string>();
  const schemas = new Set([form]);
  for (const one of schemas) {
    const { properties = {}, oneOf = [], items, additionalProperties: rest } = resolve(one, form.$defs ?? {});
    for (const [name, property] of Object.entries(properties))
      if (!labels.has(name)) labels.set(name, labelOf(name, property));
    for (const inner of [...Object.values(properties), ...oneOf, items, rest])
      if (typeof inner === "object") schemas.add(inner);
  }
  return labels;
}

/** A description, with the label of each of these properties that it names. */
export const withLabels = (text: string, properties: Record<string, Schema>) =>
  text.replace(/`(\w+)`/g, (all, name) =>
    Object.hasOwn(properties, name) ? `“${labelOf(name, properties[name] ?? {})}”` : all,
  );

/** What the server has refused, in the words of the form that sent it. */
export const refusalOf = (error: Error | undefined, form: Schema) => error && inWordsOf(form, error.message);

export function inWordsOf(form: Schema, message: string) {
  const labels = labelsIn(form);

  function place(all: string, path: string) {
    const steps = path.split(".").flatMap((step) => (/^\d+$/.test(step) ? Number(step) + 1 : (labels.get(step) ?? [])));
    // A path of no field is the tag of a variant, whose cause speaks for itself.
    if (!steps.length) return all.endsWith(": ") ? "" : all;
    return all.replace(`'${path}'`, () => `“${steps.join(" › ").replace(/ › (\d+)/g, " $1")}”`);
  }

  return message
    .replace(NEEDLESS_FIX, ".")
    .replace(/^the settings: /gm, "")
    .replace(/^'([^'\n]+)'(?:: | (?=is required|has a character))/gm, place)
    .replace(/”: (Input|String|List|Tuple) should/g, "” should")
    .replace(/, unable to parse [\w ]+| after validation/g, "")
    .replace(/`(\w+)`/g, (all, name) => (labels.has(name) ? `“${labels.get(name)}”` : all))
    .replace(/\. Fix: (.)/g, (_, first) => `. ${first.toUpperCase()}`)
    .replace(/[\w”]$/gm, "$&.")
    .replace(/^[a-z](?=[a-z]* )/gm, (first) => first.toUpperCase());
}
