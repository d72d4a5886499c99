import { type ReactNode, useState } from "react";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { Failure } from "../ui/Notices";
import { useAction } from "../ui/useAction";

interface Props {
  action: string;
  /** What the button says meanwhile, if that may take long. */
  slow?: string;
  title: string;
  wide?: boolean;
  make: () => Promise<ReactNode>;
}

/** A button that does something, and shows what came of it. */
export function Report({ action, slow, title, wide, make }: Props) {
  const [result, setResult] = useState<ReactNode>();
  const making = useAction();
  const ask = () => making.run(async () => setResult(await make().catch((error) => <Failure error={error} />)));
  return (
    <>
      <Button look="quiet" disabled={!making.ready} onClick={ask}>
        {slow && making.busy ? slow : action}
      </Button>
      {result && (
        <Dialog title={title} wide={wide} onClose={() => setResult(undefined)}>
          {result}
        </Dialog>
      )}
    </>
  );
}
