"""Agents of every kind, and the AgentNode that runs one.

Teams are read into a flat list of members that name each other by position, as a swarm may have cycles.
"""

from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from sealflow.flows.agentspec.blueprints import Blueprint, reads
from sealflow.flows.agentspec.components import Component
from sealflow.flows.agentspec.graphs import read_graph
from sealflow.flows.agentspec.llms import read_certificates, read_llm, read_oci_client, secrets_of
from sealflow.flows.agentspec.placeholders import names_in
from sealflow.flows.agentspec.properties import TEXT, Properties, declared, matching, of_placeholders
from sealflow.flows.agentspec.requests import read_headers
from sealflow.flows.agentspec.retries import read_retry
from sealflow.flows.agentspec.standard import AGENTS, FLOWS, LLM_CONFIGS, TOOLBOXES, TOOLS, TRANSFORMS
from sealflow.flows.agentspec.tools import grouped_by_server, read_tool
from sealflow.flows.model import Graph

_LOCAL = ("Agent", "SpecializedAgent")
_HANDOFFS = {None: "optional", True: "optional", False: "never"}


@dataclass
class _Member:
    settings: dict[str, Any]
    inputs: Properties = field(default_factory=dict)
    outputs: Properties = field(default_factory=dict)


@dataclass
class _Team:
    """Collects the agents of one AgentNode as a flat list, with the flows, tools and models that they need."""

    members: list[_Member] = field(default_factory=list)
    bodies: list[Graph] = field(default_factory=list)
    registered: list[str] = field(default_factory=list)
    models: list[dict[str, Any]] = field(default_factory=list)
    _workers: dict[Component, int] = field(default_factory=dict)

    def add(self, component: Component) -> int:
        """Add an agent or a team, and return the position of the member that answers for it."""
        if component.type == "Swarm":
            return self._add_swarm(component)
        if component.type == "ManagerWorkers":
            return self._add_manager(component)
        member = self._read_local(component) if component.type in _LOCAL else self._read_other(component)
        member.settings |= {"name": component.name, "description": component.get("description", str) or ""}
        self.members.append(member)
        return len(self.members) - 1

    def _read_local(self, agent: Component) -> _Member:
        if agent.type == "SpecializedAgent":
            return self._read_specialized(agent)
        prompt, model = agent.need("system_prompt", str), self._model(agent, "llm_config")
        settings = {
            "model": model,
            "instructions": prompt,
            "tools": self._tools(agent.children("tools", TOOLS) + agent.children("toolboxes", TOOLBOXES)),
            "asksUser": agent.get("human_in_the_loop", bool) is not False,
            "summaries": [self._read_summary(transform) for transform in agent.children("transforms", TRANSFORMS)],
        }
        inputs = of_placeholders(prompt) | (declared(agent, "inputs") or {})
        return _Member(settings, inputs, declared(agent, "outputs") or {})

    def _read_specialized(self, agent: Component) -> _Member:
        member = self._read_local(agent.child("agent", _LOCAL))
        more = agent.child("agent_specialization_parameters", ["AgentSpecializationParameters"])
        instructions, asks = more.get("additional_instructions", str), more.get("human_in_the_loop", bool)
        member.settings["instructions"] += f"\n\n{instructions}" if instructions else ""
        member.settings["tools"] += self._tools(more.children("additional_tools", TOOLS))
        member.settings["asksUser"] = member.settings["asksUser"] if asks is None else asks
        member.inputs = of_placeholders(instructions) | member.inputs | (declared(more, "inputs") or {})
        return member

    def _read_other(self, agent: Component) -> _Member:
        if agent.type == "Flow":
            flow = read_graph(agent)
            self.bodies.append(replace(flow.graph, shares_messages=False))
            return _Member({"body": len(self.bodies) - 1, "inputs": flow.inputs}, outputs=flow.outputs)
        settings = _read_a2a(agent) if agent.type == "A2AAgent" else self._read_oci(agent)
        return _Member(settings, declared(agent, "inputs") or {}, declared(agent, "outputs") or {})

    def _read_oci(self, agent: Component) -> dict[str, Any]:
        service, sign_in = read_oci_client(agent)
        self.models.append(service)
        endpoint = {"endpointId": agent.need("agent_endpoint_id", str), "retry": read_retry(agent) or {}}
        return {"oci": service | sign_in | endpoint}

    def _add_manager(self, team: Component) -> int:
        manager, workers = team.child("group_manager", _LOCAL), team.children("workers", AGENTS | FLOWS)
        if not workers or manager in workers:
            team.refuse("INVALID_FIELD", "needs workers, of which its manager is not one", "correct its `workers`")
        lead = self.add(manager)
        for worker in workers:
            if worker not in self._workers:
                self._workers[worker] = self.add(worker)
        self.members[lead].settings["calls"] = [self._workers[worker] for worker in dict.fromkeys(workers)]
        return lead

    def _add_swarm(self, swarm: Component) -> int:
        written, pairs = swarm.value("handoff"), swarm.need("relationships", list)
        handoff = _HANDOFFS[written] if isinstance(written, bool | None) else written
        if handoff not in ("never", "optional", "always"):
            swarm.refuse("INVALID_FIELD", "has a wrong `handoff`", "use never, optional or always")
        if not pairs or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
            swarm.refuse("INVALID_FIELD", "has wrong `relationships`", "give one or more [caller, recipient] pairs")
        first = swarm.child("first_agent", _LOCAL)
        positions = {first: self.add(first)}
        for pair in pairs:
            caller = swarm.expect("relationships", pair[0], _LOCAL)
            recipient = swarm.expect("relationships", pair[1], AGENTS | FLOWS)
            positions |= {
                agent: self.add(agent) for agent in dict.fromkeys((caller, recipient)) if agent not in positions
            }
            settings, local = self.members[positions[caller]].settings, recipient.type in _LOCAL
            if handoff != "always" or not local:
                settings.setdefault("calls", []).append(positions[recipient])
            if handoff != "never" and local:
                settings.setdefault("handsTo", []).append(positions[recipient])
        return positions[first]

    def _model(self, owner: Component, name: str) -> dict[str, Any]:
        self.models.append(read_llm(owner.child(name, LLM_CONFIGS)))
        return self.models[-1]

    def _tools(self, tools: list[Component]) -> list[dict[str, Any]]:
        readings = [read_tool(tool) for tool in dict.fromkeys(tools)]
        self.registered += [name for reading in readings for name in reading.registered]
        return grouped_by_server([reading.ref for reading in readings])

    def _read_summary(self, transform: Component) -> dict[str, Any]:
        summary: dict[str, Any] = {"model": self._model(transform, "llm")}
        summary["instructions"] = transform.get("summarization_instructions", str)
        if transform.type == "MessageSummarizationTransform":
            summary["template"] = transform.get("summarized_message_template", str)
            summary["longestMessage"] = transform.get("max_message_size", int) or 20_000
        else:
            summary["template"] = transform.get("summarized_conversation_template", str)
            summary["mostCharacters"] = transform.get("max_num_characters", int)
            summary["mostMessages"] = transform.get("max_num_messages", int) or (
                None if summary["mostCharacters"] else 50
            )
            summary["spared"] = transform.get("min_num_messages", int)
        return {name: value for name, value in summary.items() if value is not None}


def _read_a2a(agent: Component) -> dict[str, Any]:
    connection = agent.child("connection_config", ["A2AConnectionConfig"])
    session = agent.get("session_parameters", dict) or {}
    remote = {
        "url": agent.need("agent_url", str),
        **read_headers(connection),
        "certificates": read_certificates(connection),
        "verify": connection.get("verify", bool),
        "requestSeconds": connection.get("timeout", float),
        "seconds": session.get("timeout"),
        "pollSeconds": session.get("poll_interval"),
        "retries": session.get("max_retries"),
        "retry": read_retry(connection),
    }
    return {"remote": {name: value for name, value in remote.items() if value is not None}}


@reads("AgentNode")
def read_agent_node(node: Component) -> Blueprint:
    agent, team = node.child("agent", AGENTS | FLOWS), _Team()
    lead = team.add(agent)
    own = team.members[lead]
    inputs = {title: schema for member in team.members for title, schema in member.inputs.items()}
    inputs = matching(node, "inputs", inputs | own.settings.get("inputs", {}) | (declared(agent, "inputs") or {}))
    outputs = matching(node, "outputs", declared(agent, "outputs") or own.outputs)
    placed = names_in([member.settings.get("instructions") for member in team.members])
    spoken = [title for title in inputs if title not in placed]
    if node.get("alone", bool):
        # An agent that is the whole document needs a way to be spoken to, and to answer.
        if not spoken and "message" not in inputs:
            spoken, inputs = ["message"], {"message": TEXT | {"default": ""}} | inputs
        outputs = outputs or {"response": TEXT}
    members = [member.settings | {"outputs": member.outputs} for member in team.members]
    return Blueprint(
        "agentspec_agent",
        inputs,
        outputs,
        {"members": members, "lead": lead, "spoken": spoken},
        bodies=tuple(team.bodies),
        tools=tuple(team.registered),
        secrets=secrets_of(*team.models),
        converses=True,
    )
