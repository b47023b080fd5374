"""How a learner's new texts adapt to how far the classes overlap.

New texts are mixes of a class's commoner terms. If only small classes have them, a learner gives
those classes every text without a telling term. That costs little where the classes lie apart,
since such texts are few. Where they overlap, it takes most of the largest class's texts.
"""

import numpy as np
from scipy import sparse as sp

from steelyard.runtime.arrays import Array, Floats
from steelyard.runtime.jit import lean_kernel
from steelyard.runtime.primitives import at
from steelyard.sampling.balance import Counts
from steelyard.sampling.pool import Pool
from steelyard.sampling.synthesis import TermPools, as_rows
from steelyard.sampling.synthesis_kernels import TERM, CsrRows

_MOST_TESTED = 400
_MOST_PER_CENTRE = 200
# Pairs are for classes that lie apart, and for classes that overlap fully.
_CENTRE_ERRORS = (0.25, 0.5)
_SPREAD_SHARES = (0.0, 0.4)
_TEXTS_FOR_EVEN_ODDS = (10, 20)
_WEIGHT_POWERS = (0.0, 1.5)
_SPECIFICITY_POWERS = (0.0, 0.5)

_WEIGHT_FACTORS = (0.25, 2.0)
_HEAVIEST = 4
"""Times the median. A column of amounts among the terms must not take every draw."""
_MOST_COPIES = 3
_MOST_POOLED = 8_000_000


def class_overlap(pool: Pool) -> float:
    """From 0, where the classes' texts are easily told apart, to 1."""
    return float(np.interp(centre_error(pool), _CENTRE_ERRORS, (0, 1)))


def spread_rows(counts: Counts, extra: Counts, overlap: float) -> Counts:
    """As many new rows or a few less, with a share dealt to all classes by their sizes."""
    share = np.interp(overlap, (0, 1), _SPREAD_SHARES)
    spread = extra - np.floor(extra * share)
    return np.asarray(spread + counts * ((extra - spread).sum() / counts.sum()), extra.dtype)


def telling_pools(pool: Pool, pools: TermPools, overlap: float) -> TermPools:
    """Classes' pools, with entries repeated more the heavier and more specific to the class."""
    entries = pools.entries
    if not entries.nnz:
        return pools
    values = np.abs(entries.data)
    is_weight = (
        (pool.columns.sparse == TERM).take(entries.indices) & (values > 0) & (values < np.inf)
    )
    chances = _specificities(pools, float(np.interp(overlap, (0, 1), _SPECIFICITY_POWERS)))
    if is_weight.any():
        weights = values[is_weight]
        with np.errstate(over="ignore"):
            ratios = np.minimum(weights / np.median(weights), _HEAVIEST)
        chances[is_weight] *= ratios ** float(np.interp(overlap, (0, 1), _WEIGHT_POWERS))

    mean_copies = min(_MOST_COPIES, _MOST_POOLED / entries.nnz)
    chances *= mean_copies / float(chances.mean())
    copies = (chances + pool.rng.random(entries.nnz)).astype(np.int32)
    starts = np.zeros(entries.nnz + 1, np.int32)
    np.cumsum(copies, out=starts[1:])
    drawn = np.repeat(np.arange(entries.nnz), copies)
    repeated = entries.data.take(drawn), entries.indices.take(drawn), starts[entries.indptr]
    return TermPools(sp.csr_array(repeated, entries.shape), pools.n_texts * mean_copies)


def _specificities(pools: TermPools, power: float) -> Floats:
    """Per entry, a power of its class's smoothed share of the texts that have its term.

    A class's texts count by one over the root of their number: halfway to equal classes.
    """
    entries, text_weights = pools.entries, pools.n_texts**-0.5
    begins = np.ones(entries.nnz + 1, bool)
    begins[1:-1] = entries.indices[1:] != entries.indices[:-1]
    begins[entries.indptr] = True
    edges = np.flatnonzero(begins)
    terms, lengths = entries.indices[edges[:-1]], np.diff(edges)
    weights = lengths * text_weights.repeat(np.diff(edges.searchsorted(entries.indptr)))
    shares = weights / (np.bincount(terms, weights)[terms] + text_weights.mean())
    return np.asarray((shares.astype(np.float32) ** power).repeat(lengths))


def drop_lone_terms(pool: Pool, new: sp.csr_array, extra: Counts, overlap: float) -> None:
    """Thin, in place, the terms that one text alone brought to its class. Rows are in class order.

    Repeated in many new rows, such a term looks like a perfect sign of the class, though a new text
    is unlikely to have it. The more texts lack it, the surer that is.
    """
    edges = new.indptr[np.concatenate([[0], np.cumsum(extra)])]
    chances = pool.counts / (pool.counts + np.interp(overlap, (0, 1), _TEXTS_FOR_EVEN_ODDS))
    is_term, texts = pool.columns.sparse & TERM > 0, np.zeros(new.shape[1], np.int32)
    real = pool.features.sparse[np.concatenate(pool.members)]
    real_edges = real.indptr[np.append(0, np.cumsum(pool.counts))]
    for code in np.flatnonzero(extra * (pool.counts > 1)):
        terms = real.indices[real_edges[code] : real_edges[code + 1]].astype(np.intp)
        np.add.at(texts, terms, is_term[terms].astype(np.int32))
        is_lone = texts.take(new.indices[edges[code] : edges[code + 1]]) == 1
        texts[terms] = 0
        entries = edges[code] + np.flatnonzero(is_lone)
        new.data[entries[pool.rng.random(len(entries)) < chances[code]]] = 0
    new.eliminate_zeros()


def vary_weights(pool: Pool, new: sp.csr_array, overlap: float) -> None:
    """Scale, in place, each term's weight by a random factor. Counts and flags stay as they are.

    A weight depends on the rest of its text. Exact copies would let a tree know a text by it.
    """
    low, high = np.log2(_WEIGHT_FACTORS) * np.sqrt(overlap)
    factors = np.exp2(np.linspace(low, high, 256)).astype(new.dtype)
    drawn = factors[pool.rng.integers(len(factors), size=new.nnz, dtype=np.uint8)]
    np.multiply(new.data, drawn, out=new.data, where=(pool.columns.sparse == TERM)[new.indices])


def centre_error(pool: Pool) -> float:
    """How often a text is nearer, by cosine, to another class's centre than to its own.

    The text is left out of its own centre, and classes count equally.
    """
    members = [
        pool.rng.permutation(rows)[:_MOST_PER_CENTRE] for rows in pool.members if len(rows) > 1
    ]
    if len(members) < 2:
        return 0.0
    sizes = np.array([len(rows) for rows in members])
    owners, starts = np.repeat(np.arange(len(sizes)), sizes), np.append(0, np.cumsum(sizes))
    texts = pool.features.sparse[np.concatenate(members)]
    texts.data[~np.isfinite(texts.data)] = 0

    # The first text of every class, then the second of every class, and so on.
    ranks = np.arange(len(owners)) - starts[owners]
    tested = np.lexsort((pool.rng.random(len(ranks)), ranks))[:_MOST_TESTED]
    by_term, owners = texts[tested].tocsc(), owners[tested]
    own_squares = np.bincount(by_term.indices, by_term.data.astype(np.float64) ** 2, len(tested))
    products, squares = np.zeros((len(tested), len(sizes)), order="F"), np.zeros(len(sizes))
    scratch = np.zeros(texts.shape[1])
    _multiply_sums(as_rows(texts), starts, as_rows(by_term), scratch, products.T, squares)
    own = np.arange(len(tested)), owners
    rest = squares[owners] - 2 * products[own] + own_squares
    own_scores = (products[own] - own_squares) / np.sqrt(rest.clip(1e-12))
    products[own] = -np.inf
    is_wrong = (products / np.sqrt(squares.clip(1e-12))).max(axis=1) >= own_scores - 1e-9
    return float(np.average(is_wrong, weights=1 / np.bincount(owners)[owners]))


@lean_kernel
def _multiply_sums(
    texts: CsrRows, starts: Array, by_term: CsrRows, total: Array, products: Array, squares: Array
) -> None:
    """Sum each run of texts, and multiply the sum by itself and by the texts in ``by_term``."""
    for run in range(len(squares)):
        first, last = texts.starts[starts[run]], texts.starts[starts[run + 1]]
        for entry in range(first, last):
            total[at(texts.columns[at(entry)])] += texts.values[at(entry)]
        for entry in range(first, last):
            term = texts.columns[at(entry)]
            value = total[at(term)]
            if value != 0:
                total[at(term)] = 0
                squares[run] += value * value
                for other in range(by_term.starts[term], by_term.starts[term + 1]):
                    text = at(by_term.columns[at(other)])
                    products[run, text] += value * by_term.values[at(other)]
