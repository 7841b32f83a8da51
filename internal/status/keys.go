package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// withoutStopped leaves out the messages of the keys that are paused or held. It takes them to be the newest, so that the
// forecast of expiry errs on the safe side.
func withoutStopped(r backlog.Measurement) backlog.Measurement {
	left := r.Keys.Stopped() - r.Deferred
	r.Cohorts = slices.Clone(r.Cohorts)
	for i := range slices.Backward(r.Cohorts) {
		taken := min(max(left, 0), r.Cohorts[i].Messages)
		r.Cohorts[i].Messages -= taken
		left -= taken
	}
	return r
}

func describeKeys(c backlog.KeyCount, state string) string {
	return fmt.Sprintf("%s %s, with %s", Plural(c.Keys, "key"), state, Plural(c.Messages, "message"))
}

func keyRows(k *backlog.Keys) []Row {
	if k == nil {
		return nil
	}
	var (
		r       rows
		stopped []string
	)
	if k.Paused.Keys > 0 {
		stopped = append(stopped, describeKeys(k.Paused, "paused"))
	}
	if k.Held.Keys > 0 {
		stopped = append(stopped, describeKeys(k.Held, "held"))
	}
	if len(stopped) > 0 {
		r.add("keys", "%s; `bufferbridge keys` names them", strings.Join(stopped, "; "))
	}
	if len(k.Zones) > 0 {
		r.add("zones", "%s", describeZones(k.Zones))
	}
	return r.list
}

const zonesShown = 5

func describeZones(counts map[string]int64) string {
	names := slices.Sorted(maps.Keys(counts))
	names = slices.DeleteFunc(names, func(name string) bool { return name == backlog.UnknownZone })
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(counts[b], counts[a]) })
	var parts []string
	for _, name := range names[:min(len(names), zonesShown)] {
		parts = append(parts, fmt.Sprintf("%d in %s", counts[name], name))
	}
	if len(names) > zonesShown {
		parts = append(parts, "some in "+Plural(int64(len(names)-zonesShown), "other zone"))
	}
	if unknown := counts[backlog.UnknownZone]; unknown > 0 {
		parts = append(parts, fmt.Sprintf("%d with no known zone, which go by the fallback", unknown))
	}
	return strings.Join(parts, ", ")
}

// addKeys also tells of a field that no waiting message has, as after a mistake in its name.
func (cs *concerns) addKeys(b *Known) {
	k := b.Keys
	if k == nil {
		return
	}
	if k.Held.Keys > 0 {
		cs.add(keysHeld.with(describeKeys(k.Held, "held") + ": " + k.HeldFor).offering(offerKeys))
	}
	all := max(b.Messages, fewestWithoutField)
	if k.Keyless >= all {
		cs.add(keyMissing.with(fmt.Sprintf("none of the %d waiting messages has the field of per_key", b.Messages)))
	}
	if k.Zones[backlog.UnknownZone] >= all {
		cs.add(zoneUnknown.with(fmt.Sprintf("none of the %d waiting messages names a known zone", b.Messages)))
	}
}

// addZones does the same for messages that have left.
func (cs *concerns) addZones(c report.Counts) {
	if c.Forwarded >= fewestWithoutField && c.ZoneUnknown >= c.Forwarded {
		cs.add(zoneUnknown.with(fmt.Sprintf("none of %d messages has named a known zone", c.Forwarded)))
	}
}
