import os
import sys
from pathlib import Path

# A checkout works without being installed.
SCRIPTS = Path(str(workflow.current_basedir)).parents[1] / "scripts"
if SCRIPTS.is_dir():
    sys.path.insert(0, str(SCRIPTS))
    paths = filter(None, [str(SCRIPTS), os.environ.get("PYTHONPATH")])
    os.environ.update(PYTHONPATH=os.pathsep.join(paths))

from routetune.backends import names_a_model
from routetune.flow.wiring import Wiring

flow = Wiring(workflow, rules, checkpoints, config)

ENVIRONMENT = "../envs/jobs.yaml"
RUN = "results/.runs/{study}"
# The identity is a digest of the model, its inputs, the back end and the device.
SEARCH = f"{RUN}/{{identity}}"
LOGS = f"{RUN}/logs"


wildcard_constraints:
    study="[^./][^/]*",
    identity="[0-9a-f]{16}",
    route="[0-9a-f]{16}",
    wave="[0-9]+",
    index="[0-9]+",


def step(name, arguments=""):
    return f'"$ROUTETUNE_PYTHON" -P -m routetune.steps {name} {{log:q}} {arguments}'
