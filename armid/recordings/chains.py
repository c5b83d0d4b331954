"""Opens the URDF that `[arm] chain` names."""

from armid.columns import FEWEST_JOINTS, MOST_JOINTS
from armid.errors import ArmidError, located
from armid.files import decode, digest, read_bytes
from armid.mechanics.spatial_chain import SpatialChain
from armid.recordings.formats.libraries import import_optional
from armid.setup import Setup


def load_chain(setup: Setup, inputs: dict[str, str]) -> SpatialChain | None:
    """Return the setup's chain, if it has one, and add its file to the `inputs`."""
    path = setup.arm.chain
    if path is None:
        return None
    import_optional("pinocchio", "Pinocchio", "chain", path)
    with located(f"{path}, which [arm] chain names"):
        content = read_bytes(path)
        chain = SpatialChain(decode(content), setup.arm.contact)
        if not FEWEST_JOINTS <= chain.joints <= MOST_JOINTS:
            raise ArmidError(
                f"it has {chain.joints} moving joints, and a chain may have {FEWEST_JOINTS} to {MOST_JOINTS}. Make the others "
                "fixed. One or two joints need no chain."
            )
        if setup.model.joints not in (None, chain.joints):
            raise ArmidError(
                f"it has {chain.joints} joints, and [model] joints is {setup.model.joints}. Remove that key."
            )
    inputs[path] = digest(content)
    return chain
