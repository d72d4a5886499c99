import type { ReactNode } from "react";
import { Button } from "./Button";

export function Page({
  title,
  actions,
  narrow,
  wide,
  children,
}: {
  title: string;
  actions?: ReactNode;
  narrow?: boolean;
  wide?: boolean;
  children: ReactNode;
}) {
  return (
    <div className={narrow ? "page narrow stack" : wide ? "page wide stack" : "page stack"}>
      <title>{`${title} · sealflow`}</title>
      <header className="row wrap">
        <h1 className="grow">{title}</h1>
        {actions}
      </header>
      {children}
    </div>
  );
}

export const PAGE_SIZE = 50;

export function Pager({
  offset,
  total,
  capped,
  onChange,
}: {
  offset: number;
  total: number;
  /** There are at least `total`. */
  capped?: boolean;
  onChange: (offset: number) => void;
}) {
  if (offset === 0 && total <= PAGE_SIZE) return null;
  return (
    <div className="row">
      <span className="muted grow">
        {offset + 1}–{Math.min(offset + PAGE_SIZE, total)} of {total.toLocaleString("en")}
        {capped && "+"}
      </span>
      <Button disabled={offset === 0} onClick={() => onChange(offset - PAGE_SIZE)}>
        Previous
      </Button>
      <Button disabled={offset + PAGE_SIZE >= total} onClick={() => onChange(offset + PAGE_SIZE)}>
        Next
      </Button>
    </div>
  );
}
