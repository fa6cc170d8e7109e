name: zarrtrail_record
description: Copy a store, and append a step to the history of the copy
keywords:
  - ome-zarr
  - provenance
  - history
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
        description: The OME-Zarr store that the step wrote
    - inputs:
        type: file
        description: The stores and files that the step read, or `[]`
  - step:
      type: map
      description: '`software` and `version`; optionally `name`, `category`, `description` and `parameters`'
output:
  store:
    - - meta:
          type: map
          description: 'Sample information, such as `[id: ''plate1'']`'
      - ${prefix}.zarr:
          type: directory
          description: A full copy with the step in its history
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
