# zarrtrail's dependencies. The scripts load the package itself from where they are installed.
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - click>=8.2
  - google-crc32c>=1.6
  - jinja2>=3.1
  - lazy-loader>=0.4
  - numcodecs>=0.16.2
  - numpy>=2
  - obstore>=0.8
  - pillow>=10
  - psutil>=5.9
  - pydantic>=2.11,<3
  - pyyaml>=6
  - rich>=13
  - rocrate>=0.16
  - zarr>=3.1.6,<4
  - pip
  - pip:
      - iscc-bio>=0.2,<0.3
      - iscc-lib>=0.5
