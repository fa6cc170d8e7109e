"""Cell expansion: expand.py PLATE OUTPUT DISTANCE"""

import sys

from plates import add_label, fields_of_copy, levels
from skimage import segmentation

source, target, distance = sys.argv[1:]
for field in fields_of_copy(source, target):
    nuclei = levels(field["labels/nuclei"])[0][...]
    add_label(field, "cells", segmentation.expand_labels(nuclei, float(distance)))
