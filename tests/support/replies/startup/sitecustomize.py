"""Makes a process that a test has started record its replies, if it ever serves any.

Python imports this at start. It waits for the API to be imported, so that no command loads more than it would anyway.
"""

import sys


class _OnImportOfApi:
    @classmethod
    def find_spec(cls, name, path, target=None):
        if name == "sealflow.service.api.application":
            from tests.support.replies.recording import record_replies

            record_replies()


sys.meta_path.insert(0, _OnImportOfApi)
