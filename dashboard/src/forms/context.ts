import { type ComponentProps, type ComponentType, createContext } from "react";
import type { Members } from "../api/json";
import type { Definitions, Schema } from "./schema";

export const DefinitionsContext = createContext<Definitions>({});

/** What stands for a text area below, where its text may be a template. */
export const TemplateAreaContext = createContext<
  | ComponentType<ComponentProps<"textarea"> & { label: string; value: string; onText: (text: string) => void }>
  | undefined
>(undefined);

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

export interface OwnFieldProps extends FieldProps {
  name: string;
  members: Members;
  onMembers: (members: Members) => void;
}

export type OwnFields = Record<string, ComponentType<OwnFieldProps>>;

export const NO_OWN_FIELDS: OwnFields = {};

/** By name, what stands for the usual field of a property. It holds for the outermost object of a form. */
export const OwnFieldsContext = createContext(NO_OWN_FIELDS);
