"""Cholesky's method for a block-tridiagonal matrix with a dense border.

The blocks are the levels of time, each coupled to the next, and the border is what acts at all times. The cost is
linear in the number of levels.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack


class Bordered:
    """A symmetric matrix of `levels` blocks of `size` rows, and then the border. The blocks are eliminated at once.

    What is left is `corner`, the Schur complement on the border. A prior may be added to it before each solve.
    It raises LinAlgError if the blocks are not positive definite.
    """

    def __init__(self, matrix: sparse.sparray, levels: int, size: int) -> None:
        matrix, self.inner = sparse.csr_array(matrix), levels * size
        self.corner = matrix[self.inner :, self.inner :].toarray()
        self.border = matrix[: self.inner, self.inner :].toarray().reshape(levels, size, len(self.corner))
        self.diagonal, self.below = np.empty((2, levels, size, size))
        # Each diagonal block gives way to the inverse of its factor, so that all else is products of matrices.
        for n in range(levels):
            rows = matrix[n * size : (n + 1) * size, max(n - 1, 0) * size : (n + 1) * size].toarray()
            block, below = rows[:, -size:].copy(), self.below[n]
            if n:
                below[:] = blas.dtrmm(1.0, self.diagonal[n - 1].T, rows[:, :size].T, trans_a=1).T
                block -= below @ below.T
                self.border[n] -= below @ self.border[n - 1]
            factor, failed = lapack.dpotrf(block.T)
            if failed:
                raise np.linalg.LinAlgError("the matrix is not positive definite")
            self.diagonal[n] = lapack.dtrtri(factor)[0].T
            self.border[n] = self.diagonal[n] @ self.border[n]
        flat = self.border.reshape(self.inner, len(self.corner))
        self.corner -= flat.T @ flat

    @property
    def log_determinant(self) -> float:
        """Of the blocks, without the border."""
        return float(-2 * np.log(self.diagonal.diagonal(axis1=1, axis2=2)).sum())

    def forward(self, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first half of a solve for the columns of `right`: the part of the blocks, and that left to the corner."""
        inner = right[: self.inner].reshape(*self.diagonal.shape[:2], -1).copy()
        for n, inverse in enumerate(self.diagonal):
            if n:
                inner[n] -= self.below[n] @ inner[n - 1]
            inner[n] = inverse @ inner[n]
        flat = self.border.reshape(self.inner, len(self.corner))
        return inner, right[self.inner :] - flat.T @ inner.reshape(self.inner, -1)

    def backward(self, inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
        """The whole solution, from the first result of `forward` and the solution on the border."""
        inner = inner - self.border @ outer
        for n in reversed(range(len(inner))):
            if n + 1 < len(inner):
                inner[n] -= self.below[n + 1].T @ inner[n + 1]
            inner[n] = self.diagonal[n].T @ inner[n]
        return np.concatenate([inner.reshape(self.inner, -1), outer])
