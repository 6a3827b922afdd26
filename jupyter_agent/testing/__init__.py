"""A scripted stand-in for the model, for testing notebooks and tools with no key.

The real SDKs talk to it over loopback, and it rejects the histories that their vendors reject::

    with ScriptedModel(Call("list_files"), "There are two files.") as model:
        os.environ.update(model.environ)
        ...
"""

from jupyter_agent.testing._script import Call, Fault, Reply, Request
from jupyter_agent.testing._server import ScriptedModel

__all__ = ["Call", "Fault", "Reply", "Request", "ScriptedModel"]
