import { isMembers, isNumber, type Members, membersOf } from "../api/json";

export interface Schema {
  $ref?: string;
  $defs?: Record<string, Schema>;
  type?: string | string[];
  title?: string;
  description?: string;
  default?: unknown;
  const?: unknown;
  enum?: unknown[];
  format?: string;
  "x-file"?: string;
  /** Marks a duration, with the unit of a bare number. */
  "x-duration"?: string;
  /** The kind of thing that it names, of which the server lists those that exist. */
  "x-names"?: string;
  /** The values of other members under which it has an effect: some, or any. False if it never has one. */
  "x-when"?: Record<string, unknown[] | true> | false;
  /** The words for those of its values that do not speak for themselves. */
  "x-labels"?: Record<string, string>;
  anyOf?: Schema[];
  oneOf?: Schema[];
  discriminator?: { propertyName: string };
  properties?: Record<string, Schema>;
  patternProperties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  required?: string[];
  items?: Schema;
}

export type Definitions = Record<string, Schema>;

/** Follows a reference, and sees through "this or null". */
export function resolve(schema: Schema, definitions: Definitions): Schema {
  const { $ref, anyOf, ...own } = schema;
  if ($ref) return resolve({ ...definitions[$ref.split("/").at(-1) ?? ""], ...own }, definitions);
  const choices = anyOf?.filter((choice) => choice.type !== "null");
  return choices?.length === 1 ? resolve({ ...choices[0], ...own }, definitions) : schema;
}

export const variantsOf = (schema: Schema, definitions: Definitions) =>
  (schema.oneOf ?? []).map((variant) => resolve(variant, definitions));

/** The values of the property `tag` that choose a variant. */
export const tagsOf = ({ properties }: Schema, tag: string) => properties?.[tag]?.enum ?? [properties?.[tag]?.const];

export type Control = "choice" | "name" | "flag" | "number" | "text" | "list" | "object" | "map" | "variant" | "any";

/** The control that suits a schema, unless it could not show the value that is there. */
export function controlFor(schema: Schema, value: unknown): Control {
  const absent = value == null;
  if (schema.enum) return "choice";
  if (schema.discriminator && schema.oneOf) return "variant";
  const mayBeText = (schema.anyOf ?? [schema]).some(({ type }) => type === "string");
  if (schema["x-names"] && mayBeText && (absent || typeof value === "string")) return "name";
  switch (schema["x-duration"] ? "number" : schema.type) {
    case "boolean":
      return absent || typeof value === "boolean" ? "flag" : "any";
    case "integer":
    case "number":
      return absent || isNumber(value) || typeof value === "string" ? "number" : "any";
    case "string":
      return absent || typeof value === "string" ? "text" : "any";
    case "array":
      return absent || Array.isArray(value) ? "list" : "any";
    case "object":
      return absent || isMembers(value) ? (schema.properties ? "object" : "map") : "any";
    default:
      return "any";
  }
}

const UNITS: Record<string, string> = { ms: "milliseconds", s: "seconds", d: "days" };

export function hintOf({ description = "", "x-duration": unit }: Schema) {
  return unit ? `${description} Such as \`90s\` or \`3d\`, or a number of ${UNITS[unit] ?? unit}.`.trim() : description;
}

export const blankFor = (schema: Schema) => schema.enum?.[0] ?? (schema.type === "object" ? {} : "");

/** The schema with only some of its properties, in this order. */
export function only(schema: Schema, names: string[]): Schema {
  const properties = names.flatMap((name) => (schema.properties?.[name] ? [[name, schema.properties[name]]] : []));
  return { ...schema, properties: Object.fromEntries(properties) };
}

export const leadingWith = (schema: Schema, names: string[]) =>
  only(schema, [...names, ...Object.keys(schema.properties ?? {})]);

export const without = (schema: Schema, names: string[]) =>
  only(
    schema,
    Object.keys(schema.properties ?? {}).filter((name) => !names.includes(name)),
  );

/** Whether a property has an effect, given the other members. One that a template decides may have one. */
export function hasEffect({ properties = {} }: Schema, name: string, members: Members) {
  const when = properties[name]?.["x-when"] ?? {};
  if (!when) return false;
  return Object.entries(when).every(([other, values]) => {
    const value = members[other] ?? properties[other]?.default;
    // The server takes some choices in either case, as it does an HTTP method.
    const isValue = (one: unknown) => String(one).toLowerCase() === String(value).toLowerCase();
    return values === true ? Boolean(value) : values.some(isValue) || String(value).includes("{{");
  });
}

/** What is not shown, as it has no effect, is not sent either. */
export const effective = (schema: Schema, members: Members) =>
  Object.fromEntries(Object.entries(members).filter(([name]) => hasEffect(schema, name, members)));

/** The schema with these parts of its properties replaced. */
export function amended(schema: Schema, changes: Record<string, Schema>): Schema {
  const properties = Object.entries(schema.properties ?? {}).map(([name, one]) => [name, { ...one, ...changes[name] }]);
  return { ...schema, properties: Object.fromEntries(properties) };
}

/** An unticked box is an answer too, so a required flag that was not touched is sent as it is shown. */
export function withFlags(schema: Schema, value: unknown) {
  const flags = (schema.required ?? []).filter((name) => schema.properties?.[name]?.type === "boolean");
  const shown = flags.map((name) => [name, schema.properties?.[name]?.default ?? false]);
  return { ...Object.fromEntries(shown), ...membersOf(value) };
}
