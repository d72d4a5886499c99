"""The code that flows call by name: tools, node types, flows of classes, tool sources and model providers.

Registries stand on each other, and each shows what those below it hold:

    DEFAULT, which the decorators fill      or      the registry of one `Sealflow(tools=...)`
                        INSTALLED, which entry points fill
                        BUILT_IN, which sealflow's own modules fill

Whatever loads or runs a flow is handed one of the top row, and never reaches for another. The two below are filled on
first use, so that a command which needs no node type does not import them all.
"""

from sealflow.activities.registry.registries import BUILT_IN, DEFAULT, INSTALLED, Registry

__all__ = ["BUILT_IN", "DEFAULT", "INSTALLED", "Registry"]
