"""`normalize`, for one store or a folder of them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from uuid import UUID

from zarrtrail.biomero.inputs import ManifestInputs, read_snapshot_file
from zarrtrail.biomero.partner import Biomero, check_contract
from zarrtrail.biomero.projection import OWN_IMAGE
from zarrtrail.biomero.reports import batch_report
from zarrtrail.forms.normalize import Normalizer
from zarrtrail.forms.options import Options, Request, source_policy
from zarrtrail.forms.outcomes import failed_outcome, has_own_sidecars, summarize
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import InputError, ZarrtrailError
from zarrtrail.models.outcome import DROPPING_MODES, Contract, Mode, Summary
from zarrtrail.steps.links import linked_stores
from zarrtrail.store import names, progress
from zarrtrail.store.arguments import as_roots
from zarrtrail.store.documents import write_model
from zarrtrail.store.files import StrPath, real
from zarrtrail.store.finder import find_stores, is_store
from zarrtrail.store.workers import Workers


def normalize(
    path: StrPath,
    snapshot: StrPath,
    *,
    mode: Mode = "shallow",
    dry_run: bool = False,
    contract: Contract | None = None,
    image: str | None = None,
    task_id: UUID | str | None = None,
    volatile: StrPath | Iterable[StrPath] = (),
    pool: StrPath | None = None,
    roots: Mapping[str, StrPath] | None = None,
    trust_snapshot: bool = False,
    embed_iscc: bool = False,
    threads: int | None = None,
) -> Summary:
    """Drop or link, as `mode` says, the pixels that are proven equal to those of the snapshot's stores.

    A store that cannot be handled stays as it is, and has `failed` set in the summary.
    """
    options = Options(mode, embed_iscc, trust_snapshot, dry_run, source_policy(volatile, pool, real(path)))
    return normalize_with(
        options, Path(path), snapshot, threads, contract=contract, image=image, task_id=task_id, roots=roots
    )


def normalize_with(
    options: Options,
    given: Path,
    snapshot: StrPath,
    threads: int | None,
    *,
    contract: Contract | None = None,
    image: str | None = None,
    task_id: UUID | str | None = None,
    roots: Mapping[str, StrPath] | None = None,
) -> Summary:
    """As `normalize`, for an engine that knows more about its sources than a list of folders."""
    check_contract(contract)
    stores = find_stores(given)
    inputs = read_snapshot_file(Path(snapshot), as_roots(roots))
    manifest = inputs.manifest if isinstance(inputs, ManifestInputs) else None
    if options.trust_snapshot and not manifest:
        raise InputError(
            f"--trust-snapshot is for BIOMERO's canonical-input manifest, which {snapshot} is not"
        )
    is_folder = given.is_dir() and not is_store(given) and bool(stores or manifest)
    partner = Biomero(inputs, contract=contract, image=image, task_id=task_id)
    normalizer, outcomes = Normalizer(inputs, options, Identifier(Workers(threads)), partner=partner), []
    # A link into a dropped array would read as zeros. One to a store's root fails loudly.
    links = linked_stores(given) if is_folder and options.mode in DROPPING_MODES else ()
    reasons = {
        store: f"a symbolic link in {link} leads into it"
        for store, link in sorted(links)
        if real(link) != store
    }
    with progress.task("Normalizing", len(stores), "stores") as task:
        for store in stores if is_folder else [given]:
            try:
                outcomes.append(
                    normalizer.normalize(store, Request(keep_full=reasons.get(real(store)))).outcome
                )
            except (ZarrtrailError, OSError) as error:
                outcomes.append(failed_outcome(real(store), error))
            task.done += 1
    folder = real(given) if is_folder else real(given.absolute().parent)
    if is_folder and not options.dry_run and not inputs.encloses(folder):
        examined = [Path(outcome.path) for outcome in outcomes if has_own_sidecars(outcome)]
        batch = batch_report(folder, examined, image or OWN_IMAGE, inputs.workflow_id, manifest)
        write_model(folder / names.BIOMERO_BATCH, batch)
    return summarize(outcomes, folder, dry_run=options.dry_run)
