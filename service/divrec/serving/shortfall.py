"""Why a list has fewer items than were asked for."""

from divrec.catalogue.items import Catalogue
from divrec.matching import eligibility_of
from divrec.model.arrays import Rows, is_among
from divrec.ranking.question import Question


def shortfall(
    catalogue: Catalogue, question: Question, listed: Rows, is_capped: bool, candidates: Rows | None = None
) -> str:
    """`listed` are the items of all pages so far. `candidates` are a caller's own, with -1 if unknown."""
    rules = question.query.rules
    if is_capped:
        caps = ", ".join(f"{field}:{most}" for field, most in rules.caps)
        return f"The caps leave no room for the other items: {caps}."
    scope = catalogue.scopes.of(rules)
    eligibility, leads = eligibility_of(catalogue, question), catalogue.inventory.leads
    if candidates is None and not eligibility.only_own:
        whole, count, rows = "Items in the catalogue", catalogue.size, scope.all_rows()
    else:
        whole, rows = ("Items bought", eligibility.own) if candidates is None else ("Candidates", candidates)
        count, rows = len(rows), rows[scope.passes(rows)]
    left_out = {"by the filters": count - len(rows)}
    rows = rows[(rows >= 0) & ~is_among(rows, listed)]
    is_seen = is_among(leads[rows], leads[eligibility.blocked]) | is_among(rows, eligibility.disliked)
    if eligibility.only_own:
        is_seen |= ~is_among(rows, eligibility.own)
    left_out["as seen or excluded"], rows = int(is_seen.sum()), rows[~is_seen]
    left_out["as variants of listed items"] = twins = int(
        is_among(leads[rows], leads[listed[listed >= 0]]).sum()
    )
    left_out["as unavailable"] = len(rows) - twins
    causes = ", ".join(f"{number:,} {cause}" for cause, number in left_out.items() if number)
    return f"{whole}: {count:,}." + f" Left out: {causes}." * bool(causes)
