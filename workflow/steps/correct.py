"""Background correction: correct.py PLATE OUTPUT RADIUS"""

import sys

from plates import fields_of_copy, levels, pyramid
from scipy import ndimage

source, target, radius = sys.argv[1:]
for field in fields_of_copy(source, target):
    width = 2 * int(radius) + 1
    corrected = ndimage.white_tophat(levels(field)[0][...], size=(1, width, width))
    for level, pixels in zip(levels(field), pyramid(corrected), strict=True):
        level[...] = pixels
