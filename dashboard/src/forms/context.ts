import { createContext } from "react";
import type { Definitions, Schema } from "./schema";

export const DefinitionsContext = createContext<Definitions>({});

/** The template paths that the text fields below may insert, by group. */
export const VariablesContext = createContext<Record<string, string[]> | undefined>(undefined);

/** Whether long forms below show their rarer fields only on request. */
export const FoldingContext = createContext(false);

export interface FieldProps {
  label: string;
  schema: Schema;
  value: unknown;
  onChange: (value: unknown) => void;
  required?: boolean;
  /** It is an item of a list, so its label is only for screen readers. */
  bare?: boolean;
}
