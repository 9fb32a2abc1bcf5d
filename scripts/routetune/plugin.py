"""The names that the author of a back end or a search needs. docs/plugins.md explains them.

They import nothing heavy, unlike those of `routetune.backends.in_process`.
"""

from routetune.backends.base import Backend, Identity, Outcome, Setup, TrialSpec, Workload
from routetune.backends.plugin import BackendPlugin, Model
from routetune.backends.triton import Batching, Delivered, Serving, Tensor
from routetune.errors import ConfigError, MachineError, RouteError
from routetune.report.records import Snippet
from routetune.search.base import Guide, History, Observation, Problem, Search
from routetune.search.sweeps import Sweep
from routetune.space.knobs import Knob, database
from routetune.space.route import Route

__all__ = ["Backend", "BackendPlugin", "Identity", "Model", "Outcome", "Setup", "Snippet"]
__all__ += ["ConfigError", "MachineError", "RouteError", "TrialSpec", "Workload", "database"]
__all__ += ["Guide", "History", "Knob", "Observation", "Problem", "Route", "Search", "Sweep"]
__all__ += ["Batching", "Delivered", "Serving", "Tensor"]
