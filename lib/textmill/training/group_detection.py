"""Detection of unnamed columns whose values make rows dependent, such as a customer's id."""

from dataclasses import dataclass

from textmill.core.arrays import factorize_keys, to_object_array
from textmill.core.arrow import encode_strings
from textmill.core.lazy import Array, Matrix, np, sparse
from textmill.core.numbers import is_missing
from textmill.corpus.corpus import Corpus
from textmill.corpus.split_candidates import (
    CANDIDATE_PREFIX,
    MIN_GROUP_COUNT,
    is_entity_name,
    is_taxonomy_name,
)
from textmill.corpus.splits import GROUP_PREFIX, compute_group_keys
from textmill.training.encoded_labels import EncodedLabels

_MAX_GROUP_FRACTION = 0.2  # a more frequent value is a placeholder, such as "guest"
_MIN_ANONYMOUS_GROUP_COUNT = 20  # for a column whose name does not suggest an entity
_MIN_UNTESTED_GROUP_COUNT = 100
_MIN_EFFECT, _MIN_Z_SCORE = 0.03, 4.0
_MIN_SUBCLASS_KAPPA, _MAX_SUBCLASSES_PER_CLASS, _MIN_SUBCLASS_SIZE = 0.8, 20, 20


@dataclass
class _Agreement:
    """How often two rows of one group have the same label."""

    kappa: float  # 0 at the rate of chance, 1 if always
    neighbour_kappa: float  # the same for rows of adjacent groups
    z_score: float

    @classmethod
    def from_counts(cls, counts: Matrix) -> _Agreement:
        """Return the agreement in a groups x classes table of row counts, without singletons."""
        sizes, class_sizes = np.ravel(counts.sum(axis=1)), np.ravel(counts.sum(axis=0))
        row_count = sizes.sum()
        chance = class_sizes @ (class_sizes - 1) / (row_count * (row_count - 1))
        if chance == 1:
            return cls(0.0, 0.0, 0.0)
        equal_pairs = np.ravel(counts.multiply(counts).sum(axis=1)) - sizes
        excess = (equal_pairs / (sizes - 1)).sum() / row_count - chance
        adjacent_pairs = np.ravel(counts[:-1].multiply(counts[1:]).sum(axis=1))
        adjacent_excess = (adjacent_pairs / sizes[1:]).sum() / sizes[:-1].sum() - chance
        # The variance of this U-statistic when labels are independent of the groups.
        priors = class_sizes / row_count
        pair_variance = (priors**2).sum() - 2 * (priors**3).sum() + (priors**2).sum() ** 2
        std = np.sqrt(2 * pair_variance * (sizes / (sizes - 1)).sum()) / row_count
        return cls(excess / (1 - chance), adjacent_excess / (1 - chance), excess / std)


@dataclass
class _GroupColumn:
    name: str
    cells: Array  # for each row of the corpus; "" for a row that is in no group
    group_count: int
    effect: float  # kappa, times the fraction of the rows that share a group


def detect_groups(
    corpus: Corpus, names: list[str], rows: Array, labels: EncodedLabels, notes: list[str]
) -> dict[str, Array]:
    """Return the cells of those of the candidate columns `names` that splits must keep together.

    `rows` are the independent labelled training rows. The decisions are appended to `notes`.
    """
    columns = (_evaluate_column(corpus, name, rows, labels, notes) for name in names)
    group_columns: dict[str, Array] = {}
    group_count = len(rows)
    for column in sorted(filter(None, columns), key=lambda column: -column.effect):
        candidate_corpus = corpus.with_columns(
            {GROUP_PREFIX + name: cells for name, cells in group_columns.items()}
            | {GROUP_PREFIX + column.name: column.cells}
        )
        group_keys = compute_group_keys(candidate_corpus, labels.split_metadata.near_duplicate_keys)
        sizes = np.bincount(factorize_keys(group_keys[rows])[0])
        # Columns that cross, such as customer and product, would link nearly all rows.
        if sizes.max() > _MAX_GROUP_FRACTION * len(rows) or len(sizes) < MIN_GROUP_COUNT:
            notes.append(
                f"Rows also depend on '{column.name}', but too few groups would remain to split "
                f"by it too. To split by it alone: --group {column.name}"
            )
        elif len(sizes) < group_count:
            group_columns[column.name], group_count = column.cells, len(sizes)
            notes.append(
                f"Splitting by the group column '{column.name}' ({column.group_count:,} groups), "
                "so that scores hold for new groups. To turn that off: --random-split, or "
                "split.detect_groups=false"
            )
    return group_columns


def _evaluate_column(
    corpus: Corpus, name: str, rows: Array, labels: EncodedLabels, notes: list[str]
) -> _GroupColumn | None:
    """Return the column `name` as groups, or None if splits need not keep its values together."""
    if is_taxonomy_name(name):
        return None
    codes, values = encode_strings(corpus.table[CANDIDATE_PREFIX + name])
    sizes = np.bincount(codes[rows], minlength=len(values))
    is_group = sizes <= _MAX_GROUP_FRACTION * len(rows)
    repeated = (is_group & (sizes > 1)).nonzero()[0].tolist()
    is_group[repeated] = [not is_missing(values[code]) for code in repeated]
    repeated = [code for code in repeated if is_group[code]]
    is_entity = is_entity_name(name)
    if len(repeated) < (MIN_GROUP_COUNT if is_entity else _MIN_ANONYMOUS_GROUP_COUNT):
        return None
    is_numeric = all(values[code].removeprefix("-").isdecimal() for code in repeated)
    if is_numeric:
        repeated.sort(key=lambda code: float(values[code]))

    strata = labels.strata[rows]
    shape = len(values), strata.max() + 1
    counts = sparse.csr_matrix((np.ones(len(rows)), (codes[rows], strata)), shape)[repeated]
    if counts.max(axis=0).sum() > counts.sum() / 2:
        return None  # a copy of the label: to hold out a value would hold out a class
    agreement = _Agreement.from_counts(counts)
    effect = agreement.kappa * counts.sum() / len(rows)
    is_dependent = effect >= _MIN_EFFECT and agreement.z_score >= _MIN_Z_SCORE
    # Keeping many groups together costs nothing, except in a split by time, which loses rows.
    is_cheap_to_group = (
        len(repeated) >= _MIN_UNTESTED_GROUP_COUNT and labels.split_metadata.times is None
    )
    if not (is_dependent or (is_entity and is_cheap_to_group)):
        return None
    if not is_entity and is_numeric and agreement.neighbour_kappa > agreement.kappa / 2:
        return None  # a measurement, such as a length: close values are as similar as equal ones
    if not is_entity and _is_subclass(counts, agreement):
        notes.append(
            f"'{name}' has few values for each class, so it is taken for a finer label. If new "
            f"rows will have new values of it: --group {name}"
        )
        return None
    cells = np.where(is_group, to_object_array([value.strip() for value in values]), "")[codes]
    return _GroupColumn(name, cells, int((is_group & (sizes > 0)).sum()), effect)


def _is_subclass(counts: Matrix, agreement: _Agreement) -> bool:
    group_count, class_count = counts.shape
    return (
        agreement.kappa >= _MIN_SUBCLASS_KAPPA
        and group_count <= _MAX_SUBCLASSES_PER_CLASS * class_count
        and counts.sum() >= _MIN_SUBCLASS_SIZE * group_count
    )
