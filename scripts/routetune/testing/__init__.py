"""The contract suites. Subclass one in a pytest file, as docs/plugins.md shows."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.backends", f"{__name__}.searches")

from routetune.testing.backends import BackendContract  # noqa: E402
from routetune.testing.searches import SearchContract  # noqa: E402

__all__ = ["BackendContract", "SearchContract"]
