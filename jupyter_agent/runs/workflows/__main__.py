"""The process that drives a workflow when its caller no longer waits. `Driver.detach` starts it."""

import os
import pickle
import sys

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs.supervisor import supervisor_of
from jupyter_agent.runs.workflows.driver import Driver

if __name__ == "__main__":
    project, lock = ProjectFolder(sys.argv[1]), int(sys.argv[2])
    os.set_inheritable(lock, False)
    supervisor_of(project).name = "background"
    Driver(project, pickle.load(sys.stdin.buffer), lock).drive_detached()
