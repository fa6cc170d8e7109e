# zarrtrail is in no package registry. Set ZARRTRAIL_PACKAGE to the absolute path of its wheel or checkout.
channels:
  - conda-forge
dependencies:
  - conda-forge::python=3.12
  - conda-forge::pip
  - pip:
      - ${ZARRTRAIL_PACKAGE}
