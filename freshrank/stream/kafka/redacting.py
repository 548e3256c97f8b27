"""Keeps the secrets of a snapshots URL out of logs, statuses and manifests."""

import re


def without_secrets(text: object) -> str:
    """The text, with no password or query in any URL that it holds.

    >>> without_secrets("cannot open sftp://ann:p@ss@host:22/models?token=t, nor abfs://box@account/a")
    'cannot open sftp://host:22/models nor abfs://box@account/a'
    """
    bare = re.sub(r"://[^/:\s]*:[^/\s]*@", "://", str(text))
    return re.sub(r"(://[^?\s]*)\?\S*", r"\1", bare)
