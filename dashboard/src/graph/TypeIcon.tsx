import {
  BookOpen,
  Bot,
  Box,
  Braces,
  Code,
  FileText,
  Flag,
  Funnel,
  Gauge,
  GitFork,
  Globe,
  Hourglass,
  Layers,
  type LucideIcon,
  Mail,
  Merge,
  MessageCircleQuestion,
  MessageSquare,
  Play,
  Plug,
  Regex,
  Repeat,
  RotateCw,
  Scissors,
  Search,
  ShieldCheck,
  Sparkles,
  Split,
  Table,
  Ticket,
  TriangleAlert,
  Type,
  UserCheck,
  Variable,
  Workflow,
  Wrench,
} from "lucide-react";

const GROUPS: Record<string, [LucideIcon, hue: number]> = {
  Control: [GitFork, 60],
  Orchestration: [Workflow, 275],
  Data: [Braces, 235],
  Models: [Sparkles, 315],
  Agents: [Bot, 345],
  People: [UserCheck, 25],
  Tools: [Wrench, 195],
  Integrations: [Plug, 170],
  Knowledge: [BookOpen, 125],
};
const START_HUE = 150;

/** The first that matches a type's name. A type that none matches has its group's icon. */
const ICONS: [RegExp, LucideIcon][] = [
  [/^(start|trigger)$|_start$/, Play],
  [/(^|_)end$/, Flag],
  [/approval/, UserCheck],
  [/human|input_message/, MessageCircleQuestion],
  [/condition|switch|selector|branch|router|intent/, Split],
  [/loop|map/, Repeat],
  [/parallel|pool|multi_agent/, Layers],
  [/merge|aggregate/, Merge],
  [/error|catch/, TriangleAlert],
  [/retry/, RotateCw],
  [/rate_limit/, Gauge],
  [/wait/, Hourglass],
  [/flow/, Workflow],
  [/script|code|sandbox/, Code],
  [/variable/, Variable],
  [/guard|grounding/, ShieldCheck],
  [/http|webhook|api/, Globe],
  [/mail/, Mail],
  [/message|chat/, MessageSquare],
  [/issue|ticket|incident/, Ticket],
  [/search|query|rerank|retriev/, Search],
  [/dataset|csv|sql|procedure/, Table],
  [/file|document/, FileText],
  [/filter|dedup|select/, Funnel],
  [/regex/, Regex],
  [/splitter/, Scissors],
  [/^text$|formatter|template/, Type],
  [/mcp|operator/, Plug],
  [/tool/, Wrench],
  [/agent(_|$)/, Bot],
  [/llm/, Sparkles],
];

export function TypeIcon({ type, group = "" }: { type: string; group?: string }) {
  const [fallback, hue] = GROUPS[group] ?? [Box, 260];
  const Icon = ICONS.find(([pattern]) => pattern.test(type))?.[1] ?? fallback;
  return (
    <span className="type-icon" style={{ "--hue": Icon === Play ? START_HUE : hue } as object}>
      <Icon size={16} aria-hidden />
    </span>
  );
}
