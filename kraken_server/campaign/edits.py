"""Changes to a campaign that is not running."""

from kraken_server.models import Bug, BugEdit
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.changes import Changes
from kraken_server.triage.ledger import Ledger


def edit_stored_bug(store: CampaignWriter, bug_id: str, edit: BugEdit) -> Bug:
    settings, summary = store.settings(), store.summary()
    assert settings
    assert summary
    changes = Changes()
    ledger = Ledger(summary.id, store, lambda: changes)
    bug = ledger.edit(bug_id, edit, author=None)
    store.commit(settings, summary.model_copy(update={"bugs": ledger.open_count}), changes)
    return bug
