name: zarrtrail_snapshot
description: Note the pixel identity of a step's inputs, before the step runs
keywords:
  - ome-zarr
  - provenance
  - identity
tools:
  - zarrtrail:
      description: Stores the pixels of an OME-Zarr pipeline once, and records how every result was made
      licence:
        - MIT
input:
  - - meta:
        type: map
        description: 'Sample information, such as `[id: ''plate1'']`'
    - stores:
        type: directory
        description: One OME-Zarr store, or a list of them
output:
  snapshot:
    - - meta:
          type: map
          description: 'Sample information, such as `[id: ''plate1'']`'
      - ${prefix}.snapshot.json:
          type: file
          description: The identities, for ZARRTRAIL_NORMALIZE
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
