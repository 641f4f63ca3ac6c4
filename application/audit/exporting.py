"""A run's record in each of the forms that it can leave the store in."""

from bythebook.audit import bundles, history, provenance, verifying
from bythebook.audit.archive import Archive
from bythebook.domain.errors import Refused
from bythebook.persistence.mapper import decode
from bythebook.persistence.store import Store
from bythebook.projections import dossier, timeline
from bythebook.projections.views import run_view

FORMATS = ("bundle", "markdown", "html")


def export(store: Store, archive: Archive, run_id: str, form: str) -> str:
    if form not in FORMATS:
        raise Refused("invalid_argument", f"An export's format is one of: {', '.join(FORMATS)}.")
    if form == "bundle":
        return bundles.export(archive, run_id)
    render = dossier.as_html if form == "html" else dossier.as_markdown
    return render(_dossier(store, archive, run_id))


def _dossier(store: Store, archive: Archive, run_id: str) -> dossier.Dossier:
    rows = history.of_run(archive, run_id)
    run = history.run_from(run_id, rows)
    origin = provenance.of_run(archive, run)
    verdict = verifying.verify(store, archive, run_id)
    problems = "; ".join(finding.problem for finding in verdict.findings)
    facts = [
        ("Protocol", f"{origin.headline} on {dossier.utc(origin.added_at)}"),
        *([("Source", str(origin.source))] if origin.source else []),
        ("Content hash", run.content_hash),
        ("Record", f"Broken: {problems}" if problems else f"{len(rows)} events, chain intact"),
        ("Last link", rows[-1].link.hex()),
        ("Proof", "This report is for reading. Verify the run's bundle against a checkpoint."),
    ]
    log = list(timeline.entries(map(decode, rows)))
    return dossier.Dossier(run_view(run, []), log, facts, origin.text)
