import { Lock } from "lucide-react";
import type { ReactNode } from "react";
import { type Need, useMay } from "../api/session";
import { Empty } from "./Notices";

interface Props {
  need: Need;
  children: ReactNode;
}

/** Controls that are offered only to those whose roles allow them. */
export const IfMay = ({ need, children }: Props) => (useMay()(need) ? children : null);

/** A whole view, which tells whoever follows a link to it why it is not theirs. It then asks the server for nothing. */
export function Restricted({ need, children }: Props) {
  if (useMay()(need)) return children;
  return (
    <div className="page narrow">
      <Empty icon={Lock} title="Your roles do not allow this">
        It needs the role {need}. An administrator can give it to you.
      </Empty>
    </div>
  );
}
