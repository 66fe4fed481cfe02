"""The review log: reading and validation. The other packages import it through the names listed here."""

from ._cells import as_cell
from ._labels import Names, in_natural_order, labels_seen, means_unknown, spelling
from ._layout import PREFIXES, ROLES, WHY_UNSCORED, Layout, check_renames, find_column, need_column, role_of
from ._table import Rows, Table
from .formats._stacking import aligned, stacked, with_all
from .formats._writing import TableWriter, check_output_path, table_writer, write_table
from .importers._label_studio import studio_votes
from .importers._operation import BOOKKEEPING, DRAWN, EXTRA_CHANCE, EXTRA_DRAWN, POLICY_NUMBER, RECEIVED_AT, WAITING_FOR
from .importers._outputs import output_columns
from .log._answers import (
    UNNAMED,
    AnswerForm,
    Answers,
    CascadeLog,
    ModelAnswers,
    ModelColumns,
    agreeing_with,
    has_unnamed_model,
    log_odds,
    on_items,
    read_cascade_log,
)
from .log._ballots import CONFIDENCE_WORDS, VoteColumns
from .log._batches import BatchReader, Hashes, among, hashed, survey, whole_items, with_every_label
from .log._cost_table import CostsLike, read_costs
from .log._dask import DaskReader, check_shared
from .log._items import MAX_LEVELS, Feature, Items, learn_features, read_features
from .log._joining import LogLike, as_one_table, load_table, tables_in
from .log._log import (
    ReviewLog,
    Vocabulary,
    Wanted,
    lacking_roles,
    missing_role,
    read_log,
    refuse_bare_label,
    unread_labels,
)
from .log._other_scores import is_score_role, with_other_scores
from .log._parts import is_bare_output, score_columns
from .log._ratings import RatingScale
from .log._reading import BATCH_ROWS, TableLike, has_mixed_columns, read_batches, read_table
from .log._recorded import usable_items
from .log._records import records_table
from .log._returned import Returned, read_returned
from .log._roster import Roster, read_roster
from .log._row import CascadeRowReader, Row, RowReader, UnusualError, table_of
from .log._scores import LOGGED, MAX_CLASSES, ScoreForm, has_scores
from .log._unscored import NothingScoredError
from .log._versions import arrivals, current_rows, item_times, read_current

__all__ = [
    "BATCH_ROWS",
    "BOOKKEEPING",
    "CONFIDENCE_WORDS",
    "DRAWN",
    "EXTRA_CHANCE",
    "EXTRA_DRAWN",
    "LOGGED",
    "MAX_CLASSES",
    "MAX_LEVELS",
    "POLICY_NUMBER",
    "PREFIXES",
    "RECEIVED_AT",
    "ROLES",
    "UNNAMED",
    "WAITING_FOR",
    "WHY_UNSCORED",
    "AnswerForm",
    "Answers",
    "BatchReader",
    "CascadeLog",
    "CascadeRowReader",
    "CostsLike",
    "DaskReader",
    "Feature",
    "Hashes",
    "Items",
    "Layout",
    "LogLike",
    "ModelAnswers",
    "ModelColumns",
    "Names",
    "NothingScoredError",
    "RatingScale",
    "Returned",
    "ReviewLog",
    "Roster",
    "Row",
    "RowReader",
    "Rows",
    "ScoreForm",
    "Table",
    "TableLike",
    "TableWriter",
    "UnusualError",
    "Vocabulary",
    "VoteColumns",
    "Wanted",
    "agreeing_with",
    "aligned",
    "among",
    "arrivals",
    "as_cell",
    "as_one_table",
    "check_output_path",
    "check_renames",
    "check_shared",
    "current_rows",
    "find_column",
    "has_mixed_columns",
    "has_scores",
    "has_unnamed_model",
    "hashed",
    "in_natural_order",
    "is_bare_output",
    "is_score_role",
    "item_times",
    "labels_seen",
    "lacking_roles",
    "learn_features",
    "load_table",
    "log_odds",
    "means_unknown",
    "missing_role",
    "need_column",
    "on_items",
    "output_columns",
    "read_batches",
    "read_cascade_log",
    "read_costs",
    "read_current",
    "read_features",
    "read_log",
    "read_returned",
    "read_roster",
    "read_table",
    "records_table",
    "refuse_bare_label",
    "role_of",
    "score_columns",
    "spelling",
    "stacked",
    "studio_votes",
    "survey",
    "table_of",
    "table_writer",
    "tables_in",
    "unread_labels",
    "usable_items",
    "whole_items",
    "with_all",
    "with_every_label",
    "with_other_scores",
    "write_table",
]
