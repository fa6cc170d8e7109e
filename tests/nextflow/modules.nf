// Every module, around a step that knows nothing of zarrtrail.

include { paths ; sourcePool } from './modules/local/zarrtrail/functions'
include { ZARRTRAIL_SNAPSHOT } from './modules/local/zarrtrail/snapshot/main'
include { ZARRTRAIL_RECORD } from './modules/local/zarrtrail/record/main'
include { ZARRTRAIL_NORMALIZE } from './modules/local/zarrtrail/normalize/main'
include { ZARRTRAIL_RESTORE } from './modules/local/zarrtrail/restore/main'
include { ZARRTRAIL_VERIFY } from './modules/local/zarrtrail/verify/main'
include { ZARRTRAIL_REPORT } from './modules/local/zarrtrail/report/main'

process COPY {
    input:
    tuple val(meta), path(store, stageAs: 'staged/*')

    output:
    tuple val(meta), path('copy.zarr')

    script:
    """
    cp -RL ${paths(store, '')} copy.zarr
    """

    stub:
    """
    mkdir copy.zarr
    """
}

workflow {
    def raw = file(params.raw, glob: false)
    def input = channel.of([[id: params.id], raw])

    ZARRTRAIL_SNAPSHOT(input)
    COPY(input)
    ZARRTRAIL_RECORD(COPY.out.map { meta, store -> [meta, store, [raw, file(params.model, glob: false)]] }, params.step)
    ZARRTRAIL_NORMALIZE(
        ZARRTRAIL_RECORD.out.store.join(ZARRTRAIL_SNAPSHOT.out.snapshot).map { meta, store, snapshot -> [meta, store, snapshot, raw] },
        sourcePool(params.outdir)
    )
    def shallow = ZARRTRAIL_NORMALIZE.out.store
    ZARRTRAIL_VERIFY(shallow.map { meta, store -> [meta, store, []] })
    ZARRTRAIL_RESTORE(shallow.map { meta, store -> [meta, store, raw] })
    ZARRTRAIL_REPORT(shallow)
}
