"""MIND's dense layers over each capsule and the profile, compiled. The profile is mapped once a request."""

import numpy as np
from numba import njit

from freshrank.models.loops.compiled import differentiable
from freshrank.retrieval.matrices import add, as_scratch, column_sums, copy, scratch, zero_below
from freshrank.retrieval.tiles import multiply


@njit(cache=True, nogil=True)
def _forward(
    capsules: np.ndarray,
    profile: np.ndarray,
    widen: np.ndarray,
    widen_bias: np.ndarray,
    narrow: np.ndarray,
    narrow_bias: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    (requests, most, dim), out = capsules.shape, capsules.copy()
    of_profile, hidden = scratch(requests, dim), scratch(requests * most, dim)
    multiply(profile, as_scratch(widen[:, dim:].T), widen_bias, of_profile, False)
    for k in range(most):
        copy(of_profile, hidden[k::most])
        add(profile, out[:, k])
    multiply(capsules.reshape(-1, dim), as_scratch(widen[:, :dim].T), widen_bias[:0], hidden, True)
    zero_below(hidden, hidden)
    multiply(hidden, as_scratch(narrow.T), narrow_bias, out.reshape(-1, dim), True)
    return out, hidden


@njit(cache=True, nogil=True)
def _backward(
    gradient: np.ndarray,
    capsules: np.ndarray,
    profile: np.ndarray,
    widen: np.ndarray,
    widen_bias: np.ndarray,
    narrow: np.ndarray,
    narrow_bias: np.ndarray,
    hidden: np.ndarray,
) -> tuple[np.ndarray, ...]:
    (requests, most, dim), none, rows = capsules.shape, widen_bias[:0], gradient.reshape(hidden.shape)
    to_capsules, to_widen, to_narrow = gradient.copy(), np.empty_like(widen), np.empty_like(narrow)
    to_hidden, by_request, to_profile = (
        scratch(len(rows), dim),
        scratch(requests, dim),
        scratch(requests, dim),
    )
    multiply(rows.T, hidden, none, to_narrow, False)
    multiply(rows, as_scratch(narrow), none, to_hidden, False)
    zero_below(hidden, to_hidden)
    for k in range(most):
        add(to_hidden[k::most], by_request)
        add(gradient[:, k], to_profile)
    multiply(to_hidden, as_scratch(widen[:, :dim]), none, to_capsules.reshape(-1, dim), True)
    multiply(by_request, as_scratch(widen[:, dim:]), none, to_profile, True)
    multiply(to_hidden.T, as_scratch(capsules.reshape(-1, dim)), none, to_widen[:, :dim], False)
    multiply(by_request.T, as_scratch(profile), none, to_widen[:, dim:], False)
    return to_capsules, to_profile, to_widen, column_sums(by_request), to_narrow, column_sums(rows)


# `Mind._interests` has the same in tensor operations.
profiled = differentiable(_forward, _backward)


# Compiled with other files' code, whose digest is d2b3c34b6cdd.
