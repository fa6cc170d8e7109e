"""`normalize`, for one store or a folder of them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from uuid import UUID

from zarrtrail.arguments import as_roots
from zarrtrail.biomero.partner import Biomero, check_contract
from zarrtrail.biomero.projection import OWN_IMAGE
from zarrtrail.biomero.reports import batch_report
from zarrtrail.biomero.snapshot_file import ManifestInputs, read_snapshot_file
from zarrtrail.files import names, progress
from zarrtrail.files.documents import write_model
from zarrtrail.files.paths import StrPath, on_disk, real
from zarrtrail.files.workers import Workers
from zarrtrail.forms.normalize import Normalizer
from zarrtrail.forms.options import Normalized, Options, Request
from zarrtrail.forms.outcomes import failed_outcome, full_outcome, has_own_sidecars, standing_outcome
from zarrtrail.forms.ownership import Ownership
from zarrtrail.forms.summary import pins_of, summarize
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import InputError, ZarrtrailError
from zarrtrail.models.outcome import Contract, Mode, Summary
from zarrtrail.ngff.finder import find_stores, is_node, is_shallow, is_store
from zarrtrail.pool.keeping import keeping_for
from zarrtrail.steps.symlinks import linked_stores


def normalize(
    path: StrPath,
    snapshot: StrPath,
    *,
    mode: Mode = "shallow",
    dry_run: bool = False,
    contract: Contract | None = None,
    image: str | None = None,
    task_id: UUID | str | None = None,
    stable: StrPath | Iterable[StrPath] = (),
    volatile: StrPath | Iterable[StrPath] = (),
    pool: StrPath | None = None,
    roots: Mapping[str, StrPath] | None = None,
    trust_snapshot: bool = False,
    embed_iscc: bool = False,
    threads: int | None = None,
) -> Summary:
    """Drop or link, as `mode` says, the pixels that are proven equal to those of the snapshot's stores.

    Dropped pixels are kept in the `pool`, unless their input lies in a `stable` place or under one of the
    `roots`. A store that cannot be handled stays as it is, and has `failed` set in the summary.
    """
    request = Request(mode, keeping_for(real(on_disk(path)), pool, stable, volatile))
    options = Options(embed_iscc=embed_iscc, trust_snapshot=trust_snapshot, dry_run=dry_run)
    return normalize_with(
        request,
        options,
        Path(path),
        snapshot,
        threads,
        contract=contract,
        image=image,
        task_id=task_id,
        roots=roots,
    )


def normalize_with(
    request: Request,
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
    """As `normalize`, for an engine that knows more about its inputs than a list of folders."""
    check_contract(contract)
    stores = find_stores(given)
    inputs = read_snapshot_file(Path(snapshot), as_roots(roots))
    manifest = inputs.manifest if isinstance(inputs, ManifestInputs) else None
    if options.trust_snapshot and not manifest:
        raise InputError(
            f"--trust-snapshot is for BIOMERO's canonical-input manifest, which {snapshot} is not"
        )
    for store in map(real, stores):
        if not inputs.overlapping(store):
            request.keeping.refuse_stable_result(store)
    keeping = replace(request.keeping, stable=(*request.keeping.stable, *inputs.roots.values()))
    is_folder = given.is_dir() and not is_store(given) and bool(stores or manifest)
    requests = _requests(
        stores if is_folder else [given], replace(request, keeping=keeping, knows_later_jobs=False), given
    )

    partner = Biomero(inputs, contract=contract, image=image, task_id=task_id)
    normalizer = Normalizer(inputs, options, Identifier(Workers(threads)), partner=partner)
    results = _normalize_each(normalizer, requests)
    outcomes = [result.outcome for result in results]

    folder = real(given) if is_folder else real(given.absolute().parent)
    pins = None if is_folder else pins_of(outcomes)
    if options.dry_run:
        to_come = {digest: size for result in results for digest, size in result.for_the_pool.items()}
        return summarize(outcomes, folder, pins=pins, pins_to_come=to_come)
    if is_folder and not inputs.encloses(folder):
        examined = [Path(outcome.path) for outcome in outcomes if has_own_sidecars(outcome)]
        batch = batch_report(folder, examined, image or OWN_IMAGE, inputs.workflow_id, manifest)
        write_model(folder / names.BIOMERO_BATCH, batch)
    return summarize(outcomes, folder, pins=pins)


def _requests(stores: list[Path], request: Request, folder: Path) -> dict[Path, Request]:
    """The request for each store. One that a link leads into stays full, or the link would read zeros."""
    links = linked_stores(folder) if stores != [folder] and request.mode != "full" else ()
    staying_full = {
        store: replace(request, mode="full", reason=f"a symbolic link in {link} leads into it")
        for store, link in sorted(links)
        if real(link) != store
    }
    return {store: staying_full.get(real(store), request) for store in stores}


def _normalize(normalizer: Normalizer, store: Path, request: Request) -> Normalized:
    root = real(store)
    if not is_node(root) or store.is_symlink() or Ownership(made={root}).may_change_form(root):
        return normalizer.normalize(store, request)
    if is_shallow(root):
        return Normalized(standing_outcome(root))
    return Normalized(
        full_outcome(root, "it is write-protected; try chmod -R u+w", attention=True, failed=True)
    )


def _normalize_each(normalizer: Normalizer, requests: Mapping[Path, Request]) -> list[Normalized]:
    results = []
    with progress.task("Normalizing", len(requests), "stores") as task:
        for store, request in requests.items():
            try:
                results.append(_normalize(normalizer, store, request))
            except (ZarrtrailError, OSError) as error:
                results.append(Normalized(failed_outcome(real(store), error)))
            task.done += 1
    return results
