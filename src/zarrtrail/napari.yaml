name: zarrtrail
display_name: zarrtrail for shallow OME-Zarr
schema_version: 0.2.0
contributions:
  commands:
    - id: zarrtrail.get_reader
      title: Read a shallow OME-Zarr store
      python_name: zarrtrail.napari:get_reader
  readers:
    - command: zarrtrail.get_reader
      filename_patterns: ["*.zarr", "*.zarr/"]
      accepts_directories: true
