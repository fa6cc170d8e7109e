name: zarrtrail_verify
description: Fail unless a store can still be restored; `ext.args = '--deep'` reads every pixel
keywords:
  - ome-zarr
  - provenance
  - verification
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
        description: An OME-Zarr store, or a folder of them
    - sources:
        type: directory
        description: Stores or folders in which to find moved sources, or `[]`
output:
  verdict:
    - - meta:
          type: map
          description: 'Sample information, such as `[id: ''plate1'']`'
      - ${prefix}.verify.json:
          type: file
          description: The verdict on each store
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
