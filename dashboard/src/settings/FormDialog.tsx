import type { LucideIcon } from "lucide-react";
import { type ReactNode, useState } from "react";
import { FoldingContext } from "../forms/context";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";

interface Props {
  icon: LucideIcon;
  action: string;
  title: string;
  children: (close: () => void) => ReactNode;
}

/** A button that opens a form, which begins afresh each time. */
export function FormDialog({ icon, action, title, children }: Props) {
  const [isOpen, setOpen] = useState(false);
  const close = () => setOpen(false);
  return (
    <>
      <Button icon={icon} onClick={() => setOpen(true)}>
        {action}
      </Button>
      {isOpen && (
        <Dialog title={title} onClose={close}>
          <FoldingContext value>{children(close)}</FoldingContext>
        </Dialog>
      )}
    </>
  );
}
