/** The parts of the API's replies that more than one view reads. */

import type { Schema } from "../forms/schema";
import type { Members } from "./json";

export interface Problem {
  message: string;
  fix: string;
  nodeId?: string;
  field?: string;
}

export interface NodeType {
  type: string;
  aliases: string[];
  group: string;
  description: string;
  ports: string[];
  primary: string | null;
  starts: boolean;
  chooses: boolean;
  settings: Schema;
}

export interface Catalog {
  types: NodeType[];
  common: Schema;
  document: Schema;
}

export interface Audience {
  visibility: "private" | "team" | "public" | null;
  group_id: string | null;
}

export interface Workflow extends Audience {
  id: string;
  name: string;
  description: string | null;
  definition: Members;
  active_version: number;
  latest_version: number;
  published: boolean;
  is_active: boolean;
  executionCount: number;
  updated_at: string;
}

/** A flow as the engine runs it, whatever format it was written in. */
export interface Graph {
  jumps?: boolean;
  nodes: { id: string; type: string; label?: string; settings?: Members; forwards?: boolean; bodies?: Graph[] }[];
  edges: { source: string; target: string; branch?: string; onError?: boolean; carries?: string }[];
}

export interface Change {
  path: string[];
  change: "added" | "removed" | "changed" | "reordered";
  from?: unknown;
  to?: unknown;
}
