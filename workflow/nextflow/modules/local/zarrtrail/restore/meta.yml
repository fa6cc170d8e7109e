name: zarrtrail_restore
description: Write a full copy of a shallow store
keywords:
  - ome-zarr
  - provenance
  - restore
tools:
  - zarrtrail:
      description: Stores the pixels of an OME-Zarr pipeline once, and records how every result was made
      licence:
        - MIT
input:
  - - meta:
        type: map
        description: 'Sample information, such as `[id: ''plate1'']`'
    - store:
        type: directory
        description: An OME-Zarr store, shallow or full
    - sources:
        type: directory
        description: Stores or folders in which to find moved sources, or `[]`
output:
  store:
    - - meta:
          type: map
          description: 'Sample information, such as `[id: ''plate1'']`'
      - ${prefix}.zarr:
          type: directory
          description: The full copy
  versions:
    - versions.yml:
        type: file
        description: The version of zarrtrail
  versions_zarrtrail:
    - - ${task.process}:
          type: string
          description: The process
      - zarrtrail:
          type: string
          description: The tool
      - zarrtrail --version | sed 's/.* //':
          type: eval
          description: Its version
topics:
  versions:
    - - ${task.process}:
          type: string
          description: The process
      - zarrtrail:
          type: string
          description: The tool
      - zarrtrail --version | sed 's/.* //':
          type: eval
          description: Its version
