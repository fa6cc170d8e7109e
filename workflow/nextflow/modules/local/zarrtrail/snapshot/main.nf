include { paths ; quote ; versions } from '../functions'

process ZARRTRAIL_SNAPSHOT {
    tag "${meta.id}"
    label 'process_low'
    conda "${moduleDir}/environment.yml"

    input:
    tuple val(meta), path(stores, stageAs: 'input?/*')

    output:
    tuple val(meta), path("${prefix}.snapshot.json", glob: false), emit: snapshot
    path 'versions.yml', emit: versions

    when:
    task.ext.when == null || task.ext.when

    script:
    def args = task.ext.args ?: ''
    prefix = task.ext.prefix ?: "${meta.id}"
    """
    zarrtrail snapshot ${paths(stores, '')} --output ${quote(prefix + '.snapshot.json')} --threads ${task.cpus} ${args}
    ${versions(task.process)}
    """

    stub:
    prefix = task.ext.prefix ?: "${meta.id}"
    """
    touch -- ${quote(prefix + '.snapshot.json')}
    ${versions(task.process)}
    """
}
