include { paths ; pinning ; quote ; versions } from '../functions'

process ZARRTRAIL_NORMALIZE {
    tag "${meta.id}"
    label 'process_low'
    conda "${moduleDir}/environment.yml"
    container "${task.ext.container ?: 'zarrtrail:0.3.0'}"

    input:
    tuple val(meta), path(store, stageAs: 'staged/*'), path(snapshot, stageAs: 'snapshot/*'), path(inputs, stageAs: 'input?/*')
    val pool

    output:
    tuple val(meta), path("${prefix}.zarr", glob: false), emit: store
    tuple val(meta), path("${prefix}.summary.json", glob: false), emit: summary
    path 'versions.yml', emit: versions
    tuple val("${task.process}"), val('zarrtrail'), eval("zarrtrail --version | sed 's/.* //'"), emit: versions_zarrtrail, topic: versions

    when:
    task.ext.when == null || task.ext.when

    script:
    def args = task.ext.args ?: ''
    def mode = task.ext.mode ?: 'shallow'
    prefix = task.ext.prefix ?: "${meta.id}"
    // A staged input is never changed, so the work is done on a copy.
    """
    zarrtrail restore ${paths(store, '')} --output ${quote(prefix + '.zarr')} --threads ${task.cpus}
    zarrtrail normalize --snapshot ${paths(snapshot, '')} ${pinning(pool)} --threads ${task.cpus} --json \\
        --mode ${quote(mode)} ${args} -- ${quote(prefix + '.zarr')} > ${quote(prefix + '.summary.json')}
    ${versions(task.process)}
    """

    stub:
    prefix = task.ext.prefix ?: "${meta.id}"
    """
    mkdir -- ${quote(prefix + '.zarr')}
    touch -- ${quote(prefix + '.summary.json')}
    ${versions(task.process)}
    """
}
