name: zarrtrail_report
description: Write the HTML report, the summary and BIOMERO's batch report, to publish beside the stores
keywords:
  - ome-zarr
  - provenance
  - report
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
        description: The stores, under the names that they are published with
output:
  html:
    - - meta:
          type: map
          description: 'Sample information, such as `[id: ''plate1'']`'
      - zarrtrail/report.html:
          type: file
          description: One offline page
  summary:
    - - meta:
          type: map
          description: 'Sample information, such as `[id: ''plate1'']`'
      - zarrtrail/summary.json:
          type: file
          description: The outcome of each store
  batch:
    - - meta:
          type: map
          description: 'Sample information, such as `[id: ''plate1'']`'
      - .biomero-shallow-batch.json:
          type: file
          description: BIOMERO's batch report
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
