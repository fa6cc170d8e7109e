// The demo: the steps of ../Snakefile that copy the plate, with each command wrapped in `zarrtrail run`.

include { STEP as CORRECT ; STEP as SEGMENT ; STEP as EXPAND ; MAKE_PLATE ; MEASURE } from './steps'
include { sourcePool } from './modules/local/zarrtrail/functions'
include { ZARRTRAIL_REPORT } from './modules/local/zarrtrail/report/main'

// A script, and the module that it imports.
def stepScript(name) {
    def folder = projectDir.resolveSibling('steps')
    return [folder.resolve(name + '.py'), folder.resolve('plates.py')]
}

workflow {
    def pool = sourcePool(params.outdir)
    def plate = params.plate
        ? channel.value(file(params.plate, glob: false, checkIfExists: true))
        : MAKE_PLATE(stepScript('make_plate'))

    def correct = [name: 'correct', software: 'scipy', category: 'Correction', parameters: [radius: params.radius]]
    def segment = [name: 'segment', software: 'scikit-image', category: 'Segmentation', parameters: [sigma: params.sigma]]
    def expand = [name: 'expand', software: 'scikit-image', category: 'Segmentation', parameters: [distance: params.distance]]

    def corrected = CORRECT(plate, stepScript('correct'), 'corrected.zarr', correct, pool)
    def nuclei = SEGMENT(corrected, stepScript('segment'), 'nuclei.zarr', segment, pool)
    def cells = EXPAND(nuclei, stepScript('expand'), 'cells.zarr', expand, pool)
    MEASURE(cells, stepScript('measure'), pool)

    ZARRTRAIL_REPORT(corrected.concat(nuclei, cells).collect().map { stores -> [[id: 'demo'], stores] })
}
