import { Activity, Inbox, LogOut, type LucideIcon, Settings, ShieldCheck, SunMoon, Workflow } from "lucide-react";
import { Link, useLocation } from "wouter";
import { signOut, useMay } from "./api/session";
import type { Me } from "./api/types";
import { useInbox } from "./inbox/InboxPage";
import { Button } from "./ui/Button";

export function Navigation({ me, onSwitchTheme }: { me: Me; onSwitchTheme: () => void }) {
  const [location] = useLocation();
  const may = useMay();
  const waiting = useInbox(1).total;
  const section = /^\/(runs|inbox|verify|settings)/.exec(location)?.[0] ?? "/";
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
      {may("runner or viewer") && link("/", "Flows", Workflow)}
      {may("runner or viewer") && link("/runs", "Runs", Activity)}
      {link("/inbox", "Inbox", Inbox, waiting)}
      {link("/verify", "Verify", ShieldCheck)}
      {may("admin") && link("/settings", "Settings", Settings)}
      <span className="grow" />
      <Button icon={SunMoon} label="Switch between light and dark" onClick={onSwitchTheme} />
      <Button icon={LogOut} label={`Sign out ${me.userId} of ${me.tenant}`} onClick={signOut} />
    </nav>
  );
}
