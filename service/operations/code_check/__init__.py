"""Finds the open runs and saved flows that new code would break.

The server has the data, and the machine that runs `sealflow check` has the new code, so they take turns:

1. The server lists its saved flows and the distinct flows of its open runs (`usage.py`).
2. The command judges each flow once, and picks the nodes that are in doubt (`judging.py`).
3. The server reads only the runs of those flows, and says which of those nodes each can still run (`remaining.py`).
4. The command judges those nodes again, with what each run has recorded for them.
"""
