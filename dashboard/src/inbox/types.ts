import type { Schema } from "../forms/schema";

interface Asked {
  id: string;
  workflowName: string;
  executionId: string;
  status: string;
  createdAt: string;
  expiresAt: string | null;
}

export interface Approval extends Asked {
  kind: "approval";
  message: string;
  toolName: string | null;
  arguments: unknown;
  digest: string | null;
  requiredApprovers: string[];
  approverGroups: string[] | null;
  requiredCount: number;
  approvedBy: string[];
  rejectedBy: string | null;
}

export interface Question extends Asked {
  kind: "input";
  title: string | null;
  description: string | null;
  schema: Schema | null;
  fields: { name: string; type: string }[] | null;
  providedBy: string | null;
}

export type Request = Approval | Question;
