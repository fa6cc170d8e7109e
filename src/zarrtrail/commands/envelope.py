"""`envelope`: a batch report's receipts, in the form that BIOMERO's importer takes."""

from pathlib import Path

from zarrtrail.biomero.models.envelope import ImportOptionsEnvelope, ShallowZarrImportOperation
from zarrtrail.biomero.models.reports import ShallowBatchReport
from zarrtrail.files.documents import read_model, write_model
from zarrtrail.files.paths import StrPath, real
from zarrtrail.models.errors import InputError


def envelope(batch: StrPath, output: StrPath | None = None) -> ImportOptionsEnvelope:
    """The import envelope for a batch report, also written to `output` if that is given."""
    report = read_model(ShallowBatchReport, Path(batch))
    operation = ShallowZarrImportOperation(
        canonical_inputs=report.canonical_inputs, remote_receipts=report.receipts
    )
    wrapped = ImportOptionsEnvelope(operations=(operation,))
    if output is not None:
        target = real(output)
        if target == real(batch) or target.is_dir():
            raise InputError(f"{output} is a folder or the batch report itself; name the file to write")
        write_model(target, wrapped)
    return wrapped
