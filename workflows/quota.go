package workflows

import (
	"encoding/json"
	"math"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/bufferbridge/bufferbridge/internal/window"
)

// A quota is lent to lanes as budgets. A lane that ends tells what it used. One that is lost may have used
// all of its budget, and may even be running still, so that is forfeited.

// accountOf returns how an opening's quota stands, or nil if it has none.
func (s *scheduler) accountOf(o window.Opening) *Account {
	w := s.config.Window(o.Window)
	if w == nil || w.MaxMessages == 0 {
		return nil
	}
	account := Account{Opening: o}
	if kept := s.keptAccount(o); kept != nil {
		account.Quota = kept.Quota
	}
	account.Max = w.MaxMessages
	return &account
}

// keptAccount goes by overlap, so that moving a window's start or end renews no quota.
func (s *scheduler) keptAccount(o window.Opening) *Account {
	for _, a := range s.Accounts {
		if a.Window == o.Window && a.Opens.Before(o.Closes) && o.Opens.Before(a.Closes) {
			return a
		}
	}
	return nil
}

// quotaFor returns what the lanes of a pass draw on, or nil if nothing bounds them.
func (s *scheduler) quotaFor(p pass) *Quota {
	if p.release != nil {
		return &p.release.Quota
	}
	current := s.accountOf(p.whole)
	if current == nil {
		return nil
	}
	kept := s.keptAccount(p.whole)
	if kept == nil {
		kept = new(Account)
		s.Accounts = append(s.Accounts, kept)
	}
	*kept = *current
	return &kept.Quota
}

// lent is the part of a quota that running lanes have.
func (s *scheduler) lent(quota *Quota) (lent int64) {
	for _, l := range s.lanes {
		if l.result != nil && l.quota == quota {
			lent += l.budget
		}
	}
	return lent
}

// leastBudget lets a lane try other messages beside a bad one, and so tell it from a target that is down.
const leastBudget = 4

// budgetFor is 0 while others have all that is left. The lanes together get a tenth of the quota, which
// is the most that a crash can forfeit; but enough for a few seconds, since each loan restarts a lane.
func (s *scheduler) budgetFor(l *lane) int64 {
	lanes, worthARestart := float64(s.configFor(l.pass).Lanes), 1000.0
	if l.limit != nil {
		worthARestart = l.limit.Rate * lead.Seconds()
	}
	whole := float64(l.quota.Max)
	share := int64(math.Ceil(min(max(whole/10, worthARestart), whole) / lanes))
	share = max(share, leastBudget)
	return max(min(share, l.quota.Left()-s.lent(l.quota)), 0)
}

func (l *lane) repay(spent int64, lost bool) {
	if l.quota == nil {
		return
	}
	if l.quota.Used += spent; lost {
		l.quota.Forfeited += l.budget - spent
	}
}

// accountLife is how long an account outlasts its opening, which a later end could still reopen.
const accountLife = 25 * time.Hour

// saveAccounts keeps them in the memo, as they would stand if the workflow were terminated now.
func (s *scheduler) saveAccounts(ctx workflow.Context, now time.Time) {
	for _, o := range s.openings {
		if kept := s.keptAccount(o); kept != nil && s.accountOf(o) != nil {
			kept.Opening = o
		}
	}
	s.Accounts = slices.DeleteFunc(s.Accounts, func(a *Account) bool { return now.Sub(a.Closes) >= accountLife })
	if len(s.Accounts) == 0 {
		return
	}
	var accounts []Account
	for _, a := range s.Accounts {
		account := *a
		account.Forfeited += s.lent(&a.Quota)
		accounts = append(accounts, account)
	}
	encoded, _ := json.Marshal(accounts) //workflowcheck:ignore It encodes structs, and cannot fail.
	if string(encoded) == s.savedAccounts {
		return
	}
	s.savedAccounts = string(encoded)
	if err := workflow.UpsertMemo(ctx, map[string]any{MemoQuotas: s.savedAccounts}); err != nil {
		s.fail(ctx, "cannot write the memo: %v", err)
	}
}

func (s *scheduler) restoreAccounts(memo string) {
	var accounts []Account
	_ = json.Unmarshal([]byte(memo), &accounts) //workflowcheck:ignore It decodes into structs; no memo is no accounts.
	for _, a := range accounts {
		s.Accounts = append(s.Accounts, &a)
	}
}
