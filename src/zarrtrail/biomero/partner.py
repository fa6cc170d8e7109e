"""What BIOMERO adds to a normalized store: a marker, its collection and its report, or an objection."""

from collections.abc import Sequence
from functools import partial
from typing import Any, get_args
from uuid import UUID, uuid5

from zarrtrail._version import __version__
from zarrtrail.biomero.models.canonical import CanonicalInputManifest
from zarrtrail.biomero.models.reports import ShallowOperationReport, ShallowOperationReportV2
from zarrtrail.biomero.projection import OWN_IMAGE, Shallow, choose_contract, manifest_of, project
from zarrtrail.biomero.snapshot_file import ManifestInputs
from zarrtrail.files import names
from zarrtrail.files.documents import Json
from zarrtrail.files.urls import is_remote
from zarrtrail.forms.inputs import Inputs
from zarrtrail.forms.partner import Contribution
from zarrtrail.forms.proof import Doubt
from zarrtrail.models.errors import InputError
from zarrtrail.models.outcome import Contract, Outcome
from zarrtrail.models.shallow import Plan
from zarrtrail.models.snapshot import Profile, StoreSnapshot
from zarrtrail.provenance.history import slurm_job_id


def check_contract(contract: object) -> None:
    if contract is not None and contract not in get_args(Contract):
        raise InputError(f"contract must be {' or '.join(map(str, get_args(Contract)))}, not {contract!r}")


class Biomero:
    """The partner of a `Normalizer`. `contract` is the wanted one; by default, the lowest that fits."""

    def __init__(
        self,
        inputs: Inputs,
        *,
        contract: Contract | None = None,
        image: str | None = None,
        task_id: UUID | str | None = None,
    ) -> None:
        check_contract(contract)
        self._inputs = inputs
        self.contract = contract
        self._image = image or OWN_IMAGE
        self._given = inputs if isinstance(inputs, ManifestInputs) else None
        self.is_wanted = bool(contract or image or task_id or self._given)
        self._job = slurm_job_id()
        self._task = as_uuid(task_id) or (uuid5(inputs.workflow_id, self._job) if self._job else None)

    def contribute(
        self, name: str, profile: Profile | None, inputs: Sequence[StoreSnapshot], plan: Plan | None
    ) -> Contribution:
        given, workflow = self._given, self._inputs.workflow_id
        if plan and not self.is_wanted and any(node.arrays and node.path != "." for node in plan.nodes):
            # In BIOMERO's form, iohub takes a plate for an empty one, and a listing misses a dropped label.
            return Contribution()
        is_on_a_disk = not any(is_remote(store.path) for store in inputs if not given)
        contract = choose_contract(profile, self.contract) if is_on_a_disk else None
        if profile and contract:
            manifest = given.manifest if given else manifest_of(workflow, inputs, self._inputs.roots)
            among = [given.canonical[store.path] for store in inputs] if given else manifest.inputs
            shallow = project(plan, name, contract, profile, manifest, among) if plan else None
            if shallow or not plan:
                form = {"model": "rfc8-shallow-copy"} if contract == 1 else {"format": "biomero-shallow-zarr"}
                marker = {"biomero": form | {"manifest": names.BIOMERO_SHALLOW, "workflowId": str(workflow)}}
                sidecars = partial(self._sidecars, name, contract, profile, manifest, shallow)
                return Contribution(contract, marker, sidecars)
        if plan and (self.contract or given):
            raise Doubt(
                f"its pixels are unchanged, but BIOMERO's contract {self.contract or 2} cannot describe it: "
                "that takes one whole image or plate with the paths and format of its input, in NGFF 0.4 or "
                "(contract 2) NGFF 0.5"
            )
        return Contribution()

    def _sidecars(
        self,
        name: str,
        contract: Contract,
        profile: Profile,
        manifest: CanonicalInputManifest,
        shallow: Shallow | None,
        outcome: Outcome,
        timings: dict[str, float],
    ) -> dict[str, Json]:
        fields: dict[str, Any] = {
            "tool_version": __version__,
            "image": self._image,
            "input_contract": 1,
            "output_contract": contract,
            "schema_version": contract,
            "adapter": profile,
            "canonical_inputs": manifest,
            "artifact": name,
            "timings": timings,
            "slurm_job_id": self._job,
            "task_id": self._task,
            "collection" if contract == 1 else "manifest": shallow,
            **{
                key: getattr(outcome, key)
                for key in ("decision", "reason", "result", "bytes_before", "bytes_after")
            },
        }
        report = (ShallowOperationReport if contract == 1 else ShallowOperationReportV2)(**fields).to_dict()
        collection = report["collection" if contract == 1 else "manifest"]
        return ({names.BIOMERO_SHALLOW: collection} if shallow else {}) | {names.BIOMERO_REPORT: report}


def as_uuid(value: UUID | str | None) -> UUID | None:
    try:
        return UUID(value) if isinstance(value, str) else value
    except ValueError:
        raise InputError(f"the task ID {value!r} is not a UUID") from None
