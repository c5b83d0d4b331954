"""Linear equations in which the cells are tied together only by the few parameters that they share.

No equation holds the K and B of two cells. So with each cell's own parameters first and the shared ones last, a matrix of
cross-products is zero but for blocks on its diagonal, its last rows and its last columns. Eliminating one cell at a time
then costs in proportion to the number of cells, where a general solver would cost as its cube.
"""

from collections.abc import Sequence

import numpy as np

from armid.arrays import Array


def shared_parameters(free_of_cells: Sequence[Array]) -> Array:
    """Return the indices that every cell has, given each cell's free parameters. A single cell shares none."""
    return np.flatnonzero(np.bincount(np.concatenate(free_of_cells)) > 1)


class BlockInverse:
    """The inverse of a sum A of one matrix for each cell, over that cell's own parameters o and the shared ones s.

        A⁻¹ = diag(A_oo⁻¹) + F S⁻¹ E,   where   S = A_ss − Σ A_so A_oo⁻¹ A_os.

    F (free, shared) says how all parameters follow the shared ones: it is −A_oo⁻¹ A_os for a cell's own, and the identity
    for the shared. E (shared, free) is likewise −A_so A_oo⁻¹ and the identity.

    Raises:
        numpy.linalg.LinAlgError: If a block is exactly singular.
    """

    def __init__(self, free_of_cells: Sequence[Array], matrices: Sequence[Array], count: int) -> None:
        """Take each cell's indices (n,) among `count` free parameters, and its matrix (n, n)."""
        self.shared = shared_parameters(free_of_cells)
        self.follows_shared = np.zeros((count, len(self.shared)))  # F
        self.follows_shared[self.shared] = np.eye(len(self.shared))
        self._eliminates = self.follows_shared.T.copy()  # E
        self._own_inverses = []

        schur = np.zeros((len(self.shared), len(self.shared)))
        for free, matrix in zip(free_of_cells, matrices, strict=True):
            shared = np.searchsorted(free, self.shared)
            own = np.delete(np.arange(len(free)), shared)
            own_rows, shared_rows = matrix[own], matrix[shared]
            own_inverse = np.linalg.inv(own_rows[:, own])
            follows = -own_inverse @ own_rows[:, shared]
            self.follows_shared[free[own]] = follows
            self._eliminates[:, free[own]] = -shared_rows[:, own] @ own_inverse
            self._own_inverses.append((free[own], own_inverse))
            schur += shared_rows[:, shared] + shared_rows[:, own] @ follows
        self._spreads = self.follows_shared @ np.linalg.inv(schur)  # F S⁻¹

    def __matmul__(self, right: Array) -> Array:
        """Return A⁻¹ times a vector (free,) or a matrix (free, columns)."""
        product = self._spreads @ (self._eliminates @ right)
        for own, own_inverse in self._own_inverses:
            product[own] += own_inverse @ right[own]
        return product

    @property
    def norm_bound(self) -> float:
        """An upper bound on the largest singular value of A⁻¹."""
        of_blocks = np.max([np.linalg.norm(own_inverse) for _, own_inverse in self._own_inverses])
        return float(of_blocks + np.linalg.norm(self._spreads) * np.linalg.norm(self._eliminates))
