"""`--logger routetune`, with which the command shows only the errors that are Snakemake's own.

Every Snakemake imports every plugin, so this one must not import routetune: a Snakefile may want
the package of its own checkout.
"""

import re
import sys
from logging import ERROR, LogRecord

from snakemake_interface_logger_plugins.base import LogHandlerBase

# routetune says why one of its jobs has failed.
_OF_A_JOB = re.compile(r"Error in rule|RuleException|Exiting because|\w*Error:\nAt least one job")


class LogHandler(LogHandlerBase):
    writes_to_stream = has_filter = has_formatter = True
    writes_to_file = needs_rulegraph = False

    def emit(self, record: LogRecord) -> None:
        if record.levelno >= ERROR and not _OF_A_JOB.match(text := record.getMessage().strip()):
            print(text, file=sys.stderr, flush=True)
