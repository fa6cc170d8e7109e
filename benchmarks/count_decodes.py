"""Run a zarrtrail command, and then print how many chunks Blosc decoded."""

import atexit
import itertools

from numcodecs import blosc

from zarrtrail.cli import main

if __name__ == "__main__":
    decodes, decompress = itertools.count(), blosc.decompress

    def counted(*arguments: object, **options: object) -> object:
        next(decodes)
        return decompress(*arguments, **options)

    blosc.decompress = counted
    atexit.register(lambda: print(next(decodes)))
    main()
