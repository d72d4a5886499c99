import { createContext } from "react";
import { useApi } from "../api/client";
import type { Members } from "../api/json";
import type { PaletteEntry, ToolInfo, ToolList } from "../api/types";
import type { Schema } from "../forms/schema";
import type { DrawnNode } from "./definition";

/** The type of the node whose form this is. */
export const KindContext = createContext<PaletteEntry | undefined>(undefined);

/** What a new node is made from. */
export interface Stencil {
  type: string;
  data: Members;
}

/** Those of Python apps, MCP servers and operators. Each reading asks every MCP server, so it is done seldom. */
export const useTools = (afresh: boolean) =>
  useApi<ToolList>("/api/tools", {
    revalidateOnFocus: false,
    revalidateOnMount: afresh,
  }).data;

/** A node's settings, with a field for each argument if it calls one of these tools. */
export function withArguments(
  settings: Schema,
  node: Pick<DrawnNode, "type" | "data">,
  tools: ToolInfo[] = [],
): Schema {
  const calls = ({ node: { type, data } }: ToolInfo) =>
    type === node.type && Object.entries(data).every(([name, value]) => node.data?.[name] === value);
  const { properties = {}, required } = tools.find(calls)?.inputSchema ?? {};
  if (!settings.properties?.arguments || !Object.keys(properties).length) return settings;
  // Any argument may be a template, so each is typed in.
  const typed = Object.entries(properties).map(([name, { type, title, description, default: usual }]) => [
    name,
    { type: type === "string" ? type : undefined, title, description, default: usual },
  ]);
  const given = { type: "object", properties: Object.fromEntries(typed), required };
  return {
    ...settings,
    properties: { ...settings.properties, arguments: given },
    required: [...(settings.required ?? []), "arguments"],
  };
}
