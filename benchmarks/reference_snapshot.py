"""The snapshot command that the reference lacks. It runs in the reference's environment.

Usage: reference_snapshot.py PLATE MANIFEST.json
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

from biomero_shallower.pixel_identity import IsccBioIdentityProvider, read_zarr_semantic_guard
from biomero_shallower.result_zarr import NgffNode, discover_ngff_nodes


def main(plate: Path, manifest: Path) -> None:
    provider = IsccBioIdentityProvider()
    stored = {
        "schema": 1,
        "storageRoot": "benchmark",
        "relativePath": plate.name,
        "sourceObjectId": 1,
        "sourceGeneration": 1,
        "interchangeProfile": "ngff-0.4-zarr-v2",
    }

    def describe(node: NgffNode) -> dict:
        guard = read_zarr_semantic_guard(plate, node.node_path)
        identity = provider.generate(
            plate,
            node_path=node.node_path,
            role=node.role,
            shape=guard.shape,
            dtype=guard.dtype,
            axes=guard.axes,
            coordinate_transformations=guard.coordinate_transformations,
        )
        source = stored | {
            "nodePath": node.node_path,
            "sourceObjectType": "Plate",
            "pixelIdentity": identity.to_dict(),
            "pixelIdentityOrigin": "raw",
            "canonicalPixelVerified": True,
        }
        return {"imageNodePath": node.node_path, "source": source}

    with ThreadPoolExecutor(2) as pool:
        images = list(pool.map(describe, discover_ngff_nodes(plate)))
    selected = {"schema": 1, "ordinal": 0, "selectedObjectType": "Plate", "selectedObjectId": 1}
    inputs = [selected | {"plateSource": stored | {"images": images}}]
    ids = {"workflowId": str(uuid4()), "exportTaskId": str(uuid4())}
    manifest.write_text(json.dumps({"schema": 1, **ids, "inputs": inputs}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
