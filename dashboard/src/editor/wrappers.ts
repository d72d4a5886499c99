/** Templates and exports hold the flow inside a wrapper. It is taken off to edit the flow, and put back to export it. */

import { call, url } from "../api/client";
import { isMembers, type Members } from "../api/json";
import type { ParsedFile } from "../api/types";

interface Wrapping {
  member: string;
  /** The wrapper's members that now stand beside the flow's own, where the engine would read them too. */
  lifted: string[];
  /** Those for which the flow has a value of its own. */
  hidden: Members;
}

const picked = (members: Members, wanted: (name: string) => boolean) =>
  Object.fromEntries(Object.entries(members).filter(([name]) => wanted(name)));

function unwrap(file: Members): Members {
  const member = ["workflow", "definition"].find((name) => isMembers(file[name]));
  if (!member || "nodes" in file || "component_type" in file) return file;
  const [outer, inner] = [picked(file, (name) => name !== member), unwrap(file[member] as Members)];
  const wrapping: Wrapping = {
    member,
    lifted: Object.keys(outer).filter((name) => !(name in inner)),
    hidden: picked(outer, (name) => name in inner),
  };
  return { ...outer, ...inner, wrappedIn: [wrapping, ...((inner.wrappedIn as Wrapping[]) ?? [])] };
}

export function rewrap({ wrappedIn, ...flow }: Members): Members {
  const [wrapping, ...deeper] = (wrappedIn as Wrapping[] | undefined) ?? [];
  if (!wrapping) return flow;
  const inner = rewrap({ ...picked(flow, (name) => !wrapping.lifted.includes(name)), wrappedIn: deeper });
  return { ...picked(flow, (name) => wrapping.lifted.includes(name)), ...wrapping.hidden, [wrapping.member]: inner };
}

export async function readFlowFile(file: File) {
  const { document } = await call<ParsedFile>("POST", url`/api/workflows/parse?name=${file.name}`, file);
  if (!isMembers(document)) throw new Error(`${file.name} is not a flow: it holds no object.`);
  return unwrap(document);
}
