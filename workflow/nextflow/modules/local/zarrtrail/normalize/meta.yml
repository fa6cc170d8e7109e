name: zarrtrail_normalize
description: >-
  Copy a store, and drop from the copy the pixels that its inputs hold too.
  `ext.mode` is `shallow` (the default), `smallest`, `linked` or `full`.
keywords:
  - ome-zarr
  - provenance
  - deduplication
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
        description: The OME-Zarr store that a step wrote
    - snapshot:
        type: file
        description: From ZARRTRAIL_SNAPSHOT
    - inputs:
        type: directory
        description: The stores of the snapshot, so that a container mounts them, or `[]`
  - pool:
      type: map
      description: From `sourcePool(outdir)` in functions.nf
output:
  store:
    - - meta:
          type: map
          description: 'Sample information, such as `[id: ''plate1'']`'
      - ${prefix}.zarr:
          type: directory
          description: The copy, shallow if its pixels are unchanged
  summary:
    - - meta:
          type: map
          description: 'Sample information, such as `[id: ''plate1'']`'
      - ${prefix}.summary.json:
          type: file
          description: The decision, its reason and the sizes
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
