# zarrtrail's settings, with their defaults. All are optional; README.md beside this file describes them.
zarrtrail:
  results: results
  mode:  # full, or shallow where contract, image or task_id is set
  keep_full: []
  stable: []
  steps:
    # segment:
    #   software: cellpose
    #   version: "4.0.1"
    #   category: Segmentation
    #   description: Nuclei from the DAPI channel
    #   in_place: [plate]
    #   scope: results/plate.zarr/{row}/{column}
    #   mode: linked
    # measure:
    #   reads_only: true
  contract:
  image:
  task_id:
  embed_iscc: false
