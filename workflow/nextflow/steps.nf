include { paths ; pinning ; quote } from './modules/local/zarrtrail/functions'

// Raw data lives outside the work directory, here as in a real pipeline.
process MAKE_PLATE {
    storeDir 'data'

    input:
    tuple path(program), path(library)

    output:
    path 'plate.zarr'

    script:
    """
    python ${paths(program, '')} plate.zarr
    """
}

// A script that copies the plate and changes the copy. It takes one parameter.
process STEP {
    input:
    path plate, stageAs: 'input/*'
    tuple path(program), path(library)
    val result
    val step
    val pool

    output:
    path "${result}"

    script:
    def parameter = step.parameters.entrySet().first()
    """
    version=\$(python -c 'import sys, importlib.metadata as m; print(m.version(sys.argv[1]))' ${quote(step.software)})
    zarrtrail run ${pinning(pool)} --mode ${quote(params.mode)} --threads ${task.cpus} \\
        --input ${paths(plate, '')} --input ${paths(program, '')} --output ${quote(result)} \\
        --name ${quote(step.name)} --category ${quote(step.category)} \\
        --software ${quote(step.software)} --software-version "\$version" \\
        --param ${quote(parameter.key)}=${quote(parameter.value)} \\
        -- python ${paths(program, '')} ${paths(plate, '')} ${quote(result)} ${quote(parameter.value)}
    """
}

// It is wrapped so that it reads a full plate, and its table gets a history.
process MEASURE {
    input:
    path plate
    tuple path(program), path(library)
    val pool

    output:
    path 'cells.csv'

    script:
    """
    zarrtrail run ${pinning(pool)} --threads ${task.cpus} \\
        --input ${paths(plate, '')} --output cells.csv --name measure \\
        -- python ${paths(program, '')} ${paths(plate, '')} cells.csv
    """
}
