import {
  Activity,
  BookLock,
  House,
  Inbox,
  LogOut,
  type LucideIcon,
  Settings,
  ShieldCheck,
  SunMoon,
  Workflow,
} from "lucide-react";
import { Link, useLocation } from "wouter";
import { signOut, useMay } from "./api/session";
import type { Me } from "./api/types";
import { useInbox } from "./inbox/InboxPage";
import { Button } from "./ui/Button";

interface Props {
  me: Me;
  /** The view that `/` shows. */
  startView: string;
  onSwitchTheme: () => void;
}

export function Navigation({ me, startView, onSwitchTheme }: Props) {
  const [location] = useLocation();
  const may = useMay();
  const waiting = useInbox(1).total;
  const section = /^\/\w+/.exec(location)?.[0].replace("/python", "/flows") ?? startView;
  const link = (href: string, name: string, Icon: LucideIcon, count = 0) => (
    <Link href={href} aria-current={href === section ? "page" : undefined}>
      <Icon size={20} aria-hidden />
      {name}
      {count > 0 && <span className="count">{count}</span>}
    </Link>
  );
  return (
    <nav className="rail" aria-label="Main">
      <img src="/assets/icon.svg" alt="sealflow" width={30} height={30} />
      {may("runner or viewer") && link("/home", "Home", House)}
      {may("runner or viewer") && link("/flows", "Flows", Workflow)}
      {may("runner or viewer") && link("/runs", "Runs", Activity)}
      {link("/inbox", "Inbox", Inbox, waiting)}
      {may("auditor") && link("/ledger", "Ledger", BookLock)}
      {link("/verify", "Verify", ShieldCheck)}
      {(may("editor") || may("auditor")) && link("/settings", "Settings", Settings)}
      <span className="grow" />
      <Button icon={SunMoon} label="Switch between light and dark" onClick={onSwitchTheme} />
      <Button icon={LogOut} label={`Sign out ${me.userId} of ${me.tenant}`} onClick={signOut} />
    </nav>
  );
}
