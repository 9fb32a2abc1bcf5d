"""Snakemake, with its log on the standard output. That leaves the other stream to routetune."""

import logging
import sys

from snakemake.cli import main
from snakemake.logging import logger


def _divert(_: logging.LogRecord) -> bool:
    """Snakemake has no option for this, and makes its handlers only once it has started."""
    for handler in logger.handlers:
        if isinstance(handler, logging.StreamHandler) and handler.stream is sys.stderr:
            handler.setStream(sys.stdout)
    return True


if __name__ == "__main__":
    sys.argv[0] = "snakemake"  # for its messages
    logger.addFilter(_divert)
    main()
