"""One module for each DVC stage."""

import sys
from pathlib import Path

# A queued experiment must run its own copy of lib/, not the one that is installed.
sys.path.insert(0, str(Path(__file__).parent.parent / "lib"))
