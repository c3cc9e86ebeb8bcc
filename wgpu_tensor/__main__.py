"""`python -m wgpu_tensor`, the same as `wgpu-tensor`."""

import sys

from ._cli import main

if __name__ == "__main__":
    sys.exit(main())
