"""`normalize`, for one store or a folder of them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal
from uuid import UUID

from zarrtrail.domain.biomero.projection import OWN_IMAGE
from zarrtrail.domain.biomero.reports import batch_report
from zarrtrail.domain.identity.identifier import Identifier
from zarrtrail.domain.inputs import Inputs
from zarrtrail.domain.pins import Pool
from zarrtrail.domain.proof import SourcePolicy
from zarrtrail.operations.arguments import as_paths, as_roots, as_uuid
from zarrtrail.operations.normalizer import Normalizer
from zarrtrail.operations.request import Options
from zarrtrail.operations.summary import failed_outcome, has_own_records, summarize
from zarrtrail.records.errors import InputError, RefusedError, ZarrtrailError
from zarrtrail.records.outcome import Summary
from zarrtrail.store import names, progress
from zarrtrail.store.documents import write_record
from zarrtrail.store.files import StrPath, real
from zarrtrail.store.finder import enclosing_store, find_stores, is_store
from zarrtrail.store.workers import Workers


def make_options(
    *,
    contract: Literal[1, 2] | None,
    image: str | None,
    task_id: UUID | str | None,
    volatile: StrPath | Iterable[StrPath],
    pool: StrPath | None,
    embed_iscc: bool,
    trust_snapshot: bool = False,
    dry_run: bool = False,
    staying: Path | None = None,
) -> Options:
    """`staying` is where the results are, if no engine will publish them elsewhere."""
    if contract not in (None, 1, 2):
        raise InputError(f"contract must be 1 or 2, not {contract!r}")
    folders = [real(folder) for folder in as_paths(volatile)]
    if missing := next((folder for folder in folders if not folder.is_dir()), None):
        raise InputError(f"the volatile folder {missing} does not exist")
    pins = Pool(Path(pool)) if pool else None
    if pins and (holder := enclosing_store(pins.folder)):
        raise RefusedError(f"the pool lies in the store {holder}; choose a folder beside the results")
    for folder in folders:
        with_results = staying and staying.is_relative_to(folder)
        if (
            pins
            and pins.folder.is_relative_to(folder)
            and pins.folder != folder / names.DEFAULT_POOL
            and not with_results
        ):
            raise InputError(f"the pool {pool} lies in a volatile folder, and would vanish with it")
    policy = SourcePolicy(
        is_volatile=lambda store: any(store.is_relative_to(folder) for folder in folders),
        pool=pins,
    )
    return Options(contract, image, as_uuid(task_id), embed_iscc, trust_snapshot, dry_run, policy)


def normalize(
    path: StrPath,
    snapshot: StrPath,
    *,
    dry_run: bool = False,
    contract: Literal[1, 2] | None = None,
    image: str | None = None,
    task_id: UUID | str | None = None,
    volatile: StrPath | Iterable[StrPath] = (),
    pool: StrPath | None = None,
    roots: Mapping[str, StrPath] | None = None,
    trust_snapshot: bool = False,
    embed_iscc: bool = False,
    threads: int | None = None,
) -> Summary:
    """Drop the pixels that are proven equal to those of the snapshot's stores.

    A store that cannot be handled stays as it is, and has `failed` set in the summary.
    """
    options = make_options(
        contract=contract,
        image=image,
        task_id=task_id,
        volatile=volatile,
        pool=pool,
        embed_iscc=embed_iscc,
        trust_snapshot=trust_snapshot,
        dry_run=dry_run,
        staying=real(path),
    )
    given = Path(path)
    stores = find_stores(given)
    inputs = Inputs.read(Path(snapshot), as_roots(roots))
    if trust_snapshot and not inputs.manifest:
        raise InputError(
            f"--trust-snapshot is for BIOMERO's canonical-input manifest, which {snapshot} is not"
        )
    is_folder = given.is_dir() and not is_store(given) and bool(stores or inputs.manifest)
    normalizer, outcomes = Normalizer(inputs, options, Identifier(Workers(threads))), []
    with progress.task("Normalizing", len(stores), "stores") as task:
        for store in stores if is_folder else [given]:
            try:
                outcomes.append(normalizer.normalize(store).outcome)
            except (ZarrtrailError, OSError) as error:
                outcomes.append(failed_outcome(real(store), error))
            task.done += 1
    folder = real(given) if is_folder else real(given.absolute().parent)
    if is_folder and not dry_run and not inputs.encloses(folder):
        examined = [Path(outcome.path) for outcome in outcomes if has_own_records(outcome)]
        batch = batch_report(folder, examined, image or OWN_IMAGE, inputs.workflow_id, inputs.manifest)
        write_record(folder / names.BIOMERO_BATCH, batch)
    return summarize(outcomes, folder, dry_run=dry_run)
