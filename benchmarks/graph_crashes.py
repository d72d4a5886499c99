"""`kill -9` of a server that runs LangGraph graphs, 100 times over, with every check of the short test."""

from benchmarks.function_crashes import report
from tests.support.stress.graph_chaos import kill_graphs

if __name__ == "__main__":
    report(kill_graphs)
