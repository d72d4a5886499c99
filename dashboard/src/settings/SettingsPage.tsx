import type { ComponentType } from "react";
import { useLocation } from "wouter";
import { url } from "../api/client";
import { type Need, useMay } from "../api/session";
import { Page } from "../ui/Page";
import { Restricted } from "../ui/Roles";
import { Tabs } from "../ui/Tabs";
import { Budgets } from "./Budgets";
import { Connections, McpServers } from "./Connections";
import { Knowledge } from "./Knowledge";
import { Models } from "./Models";
import { People } from "./People";
import { Policy } from "./Policy";
import { Secrets } from "./Secrets";

const SECTIONS = {
  Secrets: [Secrets, "admin"],
  Connections: [Connections, "admin"],
  "MCP servers": [McpServers, "admin"],
  Models: [Models, "admin"],
  Knowledge: [Knowledge, "runner or viewer"],
  People: [People, "admin"],
  Budgets: [Budgets, "admin"],
  Policy: [Policy, "admin"],
} satisfies Record<string, [ComponentType, Need]>;
const NAMES = Object.keys(SECTIONS) as (keyof typeof SECTIONS)[];
const slugOf = (name: string) => name.toLowerCase().replace(" ", "-");

export function SettingsPage({ section }: { section?: string }) {
  const [, navigate] = useLocation();
  const may = useMay();
  const allowed = NAMES.filter((one) => may(SECTIONS[one][1]));
  const name = NAMES.find((one) => slugOf(one) === section) ?? allowed[0] ?? "Secrets";
  const [Section, need] = SECTIONS[name];
  return (
    <Restricted need={need}>
      <Page title="Settings">
        <Tabs names={allowed} current={name} onChange={(next) => navigate(url`/settings/${slugOf(next)}`)} />
        <div className="sections">
          <Section />
        </div>
      </Page>
    </Restricted>
  );
}
