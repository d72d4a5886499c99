import { Check, Copy, type LucideIcon } from "lucide-react";
import { type ComponentProps, useRef, useState } from "react";

interface Props extends ComponentProps<"button"> {
  icon?: LucideIcon;
  look?: "primary" | "danger" | "quiet";
  /** The name of a button that shows only its icon. */
  label?: string;
}

export function Button({ icon: Icon, label, look = label ? "quiet" : undefined, children, ...rest }: Props) {
  return (
    <button type="button" className="button" data-look={look} aria-label={label} title={label} {...rest}>
      {Icon && <Icon size={16} aria-hidden />}
      {children}
    </button>
  );
}

export function FileButton({ inputId, onFile, ...rest }: Props & { inputId?: string; onFile: (file: File) => void }) {
  const input = useRef<HTMLInputElement>(null);
  return (
    <>
      <Button {...rest} onClick={() => input.current?.click()} />
      <input
        ref={input}
        id={inputId}
        type="file"
        hidden
        onChange={({ target }) => {
          if (target.files?.[0]) onFile(target.files[0]);
          target.value = "";
        }}
      />
    </>
  );
}

/** Browsers offer the clipboard only over HTTPS or on localhost. */
export function CopyButton({ text, label = "Copy" }: { text: string; label?: string }) {
  const [copied, setCopied] = useState(false);
  if (!navigator.clipboard) return null;
  return (
    <Button
      icon={copied ? Check : Copy}
      label={copied ? "Copied" : label}
      onClick={() => navigator.clipboard.writeText(text).then(() => setCopied(true))}
      onBlur={() => setCopied(false)}
    />
  );
}
