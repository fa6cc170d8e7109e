"""Nucleus segmentation: segment.py PLATE OUTPUT SIGMA"""

import sys

from plates import add_label, fields_of_copy, levels
from skimage import filters, measure

source, target, sigma = sys.argv[1:]
for field in fields_of_copy(source, target):
    smooth = filters.gaussian(levels(field)[0][0], sigma=float(sigma))
    add_label(field, "nuclei", measure.label(smooth > filters.threshold_otsu(smooth)))
