"""Two slow and obvious statements of the scheduling rules, for the scheduler to be compared with."""

from sealflow.flows.model import ENTRY


def evaluate(graph, path, value, decide, log, settles):
    """A graph without cycles, whose nodes are listed in order: each edge is delivered, ruled out or broken.

    Logs what each node received, or None for a skipped one. Returns whether the graph failed.
    """
    edges = {index: value for index, edge in enumerate(graph.edges) if edge.source == ENTRY}
    failed, broken, behind = False, set(), {ENTRY: set()}
    left = []  # For each usual edge of a diverted node: its index, and the nodes that got a value instead.
    for node in graph.nodes:
        into = [(index, edge) for index, edge in enumerate(graph.edges) if edge.target == node.id]
        before = {index: behind[edge.source] | {edge.source} for index, edge in into}
        behind[node.id] = set().union(*before.values())
        delivered = [index for index, _ in into if index in edges]
        reached = set().union(*(before[index] for index in delivered))
        awaited = broken - reached
        lost = [index for index, _ in into if before[index] & awaited]
        cut_off = _usually_leading_to(graph, node.id) - reached
        is_cut = any(graph.edges[index].target in cut_off and not taken & {node.id, *reached} for index, taken in left)
        lacks = len(delivered) < len(into) and (node.requires_all or (is_cut and not settles))
        if not delivered or lacks or (lost and not (node.settles and settles)):
            log[path, node.id] = None
            continue
        log[path, node.id] = [edges.get(index, "failed") for index in sorted(delivered + lost)]
        outcome, output = decide(path, node.id, 0), f"{path}|{node.id}"
        for item in range(outcome.items if node.bodies else 0):
            inner = f"{path}/{node.id}:{item}".removeprefix("/")
            if evaluate(node.bodies[0], inner, item, decide, log, settles):
                outcome = outcome._replace(fails=True)
                if not outcome.settle:
                    break
        out = [(index, edge) for index, edge in enumerate(graph.edges) if edge.source == node.id]
        if not outcome.fails:
            edges |= {
                index: output for index, edge in out if not edge.on_error and edge.branch in (None, outcome.branch)
            }
        elif any(edge.on_error for _, edge in out):
            edges |= {index: "report" for index, edge in out if edge.on_error}
        else:
            failed = True
            broken.add(node.id)
            continue
        if outcome.fails or outcome.branch == node.refusal:
            taken = {edge.target for index, edge in out if index in edges}
            left += [(index, taken) for index, edge in out if _is_usual(node, edge) and index not in edges]
    return failed


def _is_usual(source, edge):
    return not edge.on_error and (edge.branch is None or edge.branch != source.refusal)


def _usually_leading_to(graph, node_id):
    found = {node_id}
    for node in reversed(graph.nodes):
        if any(edge.source == node.id and edge.target in found and _is_usual(node, edge) for edge in graph.edges):
            found.add(node.id)
    return found


class TokenGame:
    """Any graph, cycles included. After each change it searches the whole graph for a node that may run."""

    def __init__(self, graph, order):
        """`order` ranks the nodes, as the choice of each cycle's head is free."""
        self.edges, self.order = graph.edges, order
        self.queues = {index: ["input"] if edge.source == ENTRY else [] for index, edge in enumerate(self.edges)}
        self.running = {}
        self.cycles = {head: self._cycle(head) for head in order}
        self._settle()

    def _closes(self, edge):
        return edge.source != ENTRY and self.order.index(edge.target) <= self.order.index(edge.source)

    def _leading_to(self, nodes, usable):
        found = set(nodes)
        while more := {edge.source for edge in self.edges if edge.target in found and usable(edge)} - found:
            found |= more
        return found

    def _cycle(self, head):
        later = self.order[self.order.index(head) :]
        back = self._leading_to([head], lambda edge: edge.source in later)
        return {node for node in back if head in self._leading_to([node], lambda edge: edge.source in later)}

    def _upstream(self, edge):
        """Cycles that the edge's target is in are not gone round."""
        return self._leading_to(
            [edge.source], lambda other: not (self._closes(other) and edge.target in self.cycles[other.target])
        )

    def _in_this_pass(self, indexes):
        return self._leading_to([self.edges[index].source for index in indexes], lambda edge: not self._closes(edge))

    def _forward_into(self, node):
        return [index for index, edge in enumerate(self.edges) if edge.target == node and not self._closes(edge)]

    def _awaited(self, node):
        into = self._forward_into(node)
        full = [index for index in into if self.queues[index]]
        awaited = set().union(*(self._upstream(self.edges[index]) for index in into))
        awaited -= set().union(*(self._upstream(self.edges[index]) for index in full))
        return awaited | self._in_this_pass(into) - self._in_this_pass(full)

    def _beside(self, head):
        """The side branches of a cycle, and what a node there awaits while it holds a value from the cycle."""
        fed = {
            node: [index for index in self._forward_into(node) if head in self._in_this_pass([index])]
            for node in set(self.order) - self.cycles[head]
        }
        joins = [node for node in fed if len(fed[node]) > 1]
        leading = self._leading_to(joins, lambda edge: not self._closes(edge))
        side = {node for node in fed if fed[node] and node in leading}
        return side.union(*(self._awaited(node) for node in side if any(self.queues[index] for index in fed[node])))

    def finish(self, node, branch, output):
        del self.running[node]
        for index, edge in enumerate(self.edges):
            if edge.source == node and edge.branch in (None, branch):
                self.queues[index].append(output)
        self._settle()

    def _settle(self):
        live = {*self.running, *(self.edges[index].target for index, queue in self.queues.items() if queue)}
        for closing, order in ((False, self.order), (True, self.order[::-1])):
            for node in order:
                into = [index for index, edge in enumerate(self.edges) if edge.target == node]
                back = [index for index in into if self._closes(self.edges[index])]
                if node in self.running or closing != any(self.queues[index] for index in back):
                    continue
                into = back if closing else [index for index in into if index not in back]
                full = [index for index in into if self.queues[index]]
                if closing:
                    blockers = (self.cycles[node] | self._beside(node)) & self.running.keys()
                else:
                    blockers = live & self._awaited(node)
                if full and not blockers:
                    self.running[node] = [self.queues[index].pop(0) for index in full]
