package workflows

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// Each lane gets a portion of the quota, and asks for extensions as it uses that up. A lane that ends
// reports how much it used. A lost lane may have used its whole portion, and may even still be running, so the rest of
// its portion is forfeited.

// accountOf returns a copy of the current state of an opening's quota, or nil if the opening has no quota.
func (s *scheduler) accountOf(o window.Opening) *Account {
	w := s.config.Window(o.Window)
	if w == nil || w.MaxMessages == 0 {
		return nil
	}
	account := Account{Opening: o}
	if stored := s.storedAccount(o); stored != nil {
		account.Quota = stored.Quota
	}
	account.Max = w.MaxMessages
	return &account
}

// storedAccount returns the stored account of an opening, or nil. It matches openings by overlap, so that moving a
// window's start or end does not reset its quota.
func (s *scheduler) storedAccount(o window.Opening) *Account {
	for _, a := range s.Accounts {
		if a.Window == o.Window && a.Opens.Before(o.Closes) && o.Opens.Before(a.Closes) {
			return a
		}
	}
	return nil
}

// quotaFor returns the quota from which a period's lanes get their portions, or nil if there is none. It stores the
// opening's account if that is new.
func (s *scheduler) quotaFor(p sendPeriod) *Quota {
	if p.release != nil {
		return &p.release.Quota
	}
	current := s.accountOf(p.whole)
	if current == nil {
		return nil
	}
	stored := s.storedAccount(p.whole)
	if stored == nil {
		stored = new(Account)
		s.Accounts = append(s.Accounts, stored)
	}
	*stored = *current
	return &stored.Quota
}

// allocated returns the sum of the portions that running lanes have from a quota, and how much of that sum they are
// known to have spent.
func (s *scheduler) allocated(quota *Quota) (total, spent int64) {
	for _, l := range s.lanes {
		if l.result != nil && l.quota == quota {
			total += l.portion
			spent += l.spent
		}
	}
	return total, spent
}

// unallocated returns the part of a quota that is not used, forfeited or in a running lane's portion.
func (s *scheduler) unallocated(quota *Quota) int64 {
	total, _ := s.allocated(quota)
	return max(quota.Left()-total, 0)
}

// minPortion lets a lane try other messages besides a bad one, so that it can distinguish a bad message from a target
// that is down.
const minPortion = 4

// maxUnspentPortion returns the most of the quota that a lane may hold unspent. Together the lanes hold a tenth of the quota,
// so a crash forfeits little of it. They hold a few seconds of the rate if that is more, because each extension is a
// call to Temporal.
func (s *scheduler) maxUnspentPortion(l *lane) int64 {
	lanes := float64(s.configFor(l.sendPeriod).Lanes)
	least := 1000.0
	if l.limit != nil {
		least = l.limit.Rate * leadTime.Seconds()
	}
	whole := float64(l.quota.Max)
	share := int64(math.Ceil(min(max(whole/10, least), whole) / lanes))
	return max(share, minPortion)
}

// acceptExtensions registers the update by which running lanes ask for more of the quota. The validator rejects a request
// that would get nothing, so such a request adds no event to the history.
func (s *scheduler) acceptExtensions(ctx workflow.Context) error {
	extend := func(ctx workflow.Context, r activities.PortionRequest) (int64, error) {
		l, more, err := s.extensionFor(r)
		if err != nil {
			return 0, err
		}
		l.spent = r.Spent
		l.portion += more
		s.saveAccounts(ctx, workflow.Now(ctx))
		s.noteUpdate(ctx)
		return l.portion, nil
	}
	validate := func(r activities.PortionRequest) error {
		_, _, err := s.extensionFor(r)
		return err
	}
	options := workflow.UpdateHandlerOptions{Validator: validate}
	return workflow.SetUpdateHandlerWithOptions(ctx, activities.ExtendPortionName, extend, options)
}

// extensionFor returns the lane that made a request, and how much to add to its portion. It changes nothing.
func (s *scheduler) extensionFor(r activities.PortionRequest) (_ *lane, more int64, _ error) {
	l := s.runningLane(r.ActivityID)
	if l == nil || l.dismissed || l.quota == nil {
		return nil, 0, errors.New("no such lane is running with a portion")
	}
	more = min(r.Spent+s.maxUnspentPortion(l)-l.portion, s.unallocated(l.quota))
	if r.Spent < 0 || r.Spent > l.portion || more <= 0 {
		return nil, 0, errors.New("there is no more of the quota for this lane")
	}
	return l, more, nil
}

// settlePortion charges the quota with what an ended lane spent. A lost lane also forfeits the rest of its portion.
func (l *lane) settlePortion(spent int64, lost bool) {
	if l.quota == nil {
		return
	}
	if lost {
		spent = max(spent, l.spent) // Its last heartbeat may be older than its last extension.
		l.quota.Forfeited += l.portion - spent
	}
	l.quota.Used += spent
}

// accountRetention is how long an account is kept after its opening closes. A new config that moves the window's end
// later could still reopen that opening.
const accountRetention = 25 * time.Hour

// saveAccounts drops old accounts and writes the others to the memo. It writes them as they would stand if the workflow
// were terminated now, with the running lanes' unspent portions forfeited.
func (s *scheduler) saveAccounts(ctx workflow.Context, now time.Time) {
	for _, o := range s.openings {
		if stored := s.storedAccount(o); stored != nil && s.accountOf(o) != nil {
			stored.Opening = o
		}
	}
	s.Accounts = slices.DeleteFunc(s.Accounts, func(a *Account) bool { return now.Sub(a.Closes) >= accountRetention })
	if len(s.Accounts) == 0 {
		return
	}
	var accounts []Account
	for _, a := range s.Accounts {
		account := *a
		total, spent := s.allocated(&a.Quota)
		account.Used += spent
		account.Forfeited += total - spent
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
	_ = json.Unmarshal([]byte(memo), &accounts) //workflowcheck:ignore It decodes into structs. An empty memo gives no accounts.
	for _, a := range accounts {
		s.Accounts = append(s.Accounts, &a)
	}
}
