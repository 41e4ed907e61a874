from .entries import Entry as Entry
from .entries import listing as listing
from .entries import read_entries as read_entries
from .plans import Plan as Plan
from .plans import reproduce as reproduce
from .tables import Outcome as Outcome
from .tables import Table as Table
