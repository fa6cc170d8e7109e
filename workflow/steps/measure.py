"""Measurement: measure.py PLATE OUTPUT.csv"""

import csv
import sys

import numpy as np
from plates import fields, levels

source, target = sys.argv[1:]
with open(target, "w", newline="") as file:
    table = csv.writer(file)
    table.writerow(["field", "cell", "nucleus_pixels", "cell_pixels", "mean_stain"])
    for name, field in fields(source):
        nuclei, cells = (levels(field[f"labels/{label}"])[0][...].ravel() for label in ("nuclei", "cells"))
        nucleus_areas, areas = np.bincount(nuclei), np.bincount(cells)
        stain = np.bincount(cells, weights=levels(field)[0][1].ravel())
        for cell in range(1, len(areas)):
            table.writerow([name, cell, nucleus_areas[cell], areas[cell], f"{stain[cell] / areas[cell]:.2f}"])
