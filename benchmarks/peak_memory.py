"""Run a command, and then print its peak resident memory in KiB.

A child starts with the peak of its parent, so the benchmark's own large process cannot measure this.
"""

import resource
import subprocess
import sys

if __name__ == "__main__":
    status = subprocess.call(sys.argv[1:])
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    sys.exit(status)
