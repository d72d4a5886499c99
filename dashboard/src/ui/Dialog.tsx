import { X } from "lucide-react";
import { type ReactNode, useEffect, useRef } from "react";
import { Button } from "./Button";

interface Props {
  title: string;
  wide?: boolean;
  onClose: () => void;
  children: ReactNode;
}

export function Dialog({ title, wide, onClose, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => {
    dialog.current?.showModal();
    dialog.current?.querySelector<HTMLElement>("form :is(input, textarea, select)")?.focus({ preventScroll: true });
  }, []);
  return (
    <dialog ref={dialog} className={wide ? "stack wide" : "stack"} aria-label={title} onClose={onClose}>
      <div className="row heading">
        <h2 className="grow">{title}</h2>
        <Button icon={X} label="Close" onClick={onClose} />
      </div>
      {children}
    </dialog>
  );
}
