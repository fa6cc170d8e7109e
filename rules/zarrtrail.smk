"""`include: zarrtrail.RULES`, at the end of a Snakefile, tracks every rule above it."""

from zarrtrail.snakemake.attachment import attach as _zarrtrail_attach

_zarrtrail = _zarrtrail_attach(workflow, config)


rule zarrtrail_report:
    """Give each store its final form, and write zarrtrail's reports."""
    output:
        page=report(_zarrtrail.output("zarrtrail/report.html"), category="zarrtrail", labels={"report": "Pixels and provenance"}),
        summary=_zarrtrail.output("zarrtrail/summary.json"),
        batch=_zarrtrail.output(".biomero-shallow-batch.json"),
    log:
        _zarrtrail.output("zarrtrail/report.log"),
    params:
        # A change reruns this rule. As a function, its patterns are not taken for wildcards.
        keep_full=lambda wildcards: list(_zarrtrail.settings.keep_full),
        modes=lambda wildcards: _zarrtrail.settings.modes(),
        format=3,  # raised to have the reports written again after an upgrade
    run:
        _zarrtrail.finish(output, log[0], threads, resources)
