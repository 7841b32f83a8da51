package stored

import (
	"encoding/json"
	"slices"
	"strings"
)

// A stored config's type may name keys:
//
//	"type": "rocketmq_delay_scheduler with target.partitioner, target.timestamp"
//
// The second release named there each key that the first lacked, and so those names are inside its digests. A key that
// is named and is not there was dropped by a worker that did not know it.

const separator = " with "

// JoinType returns the type with the keys' names.
func JoinType(typeName string, keys []string) string {
	if len(keys) == 0 {
		return typeName
	}
	return typeName + separator + strings.Join(keys, ", ")
}

// SplitType undoes JoinType.
func SplitType(joined string) (typeName string, keys []string) {
	typeName, named, found := strings.Cut(joined, separator)
	if found {
		keys = strings.Split(named, ", ")
	}
	return typeName, keys
}

// These lists are complete for good. A new key must not be added.
var (
	namedTopKeys    = []string{"calendars", "expiry", "budget", "backpressure"}
	namedWindowKeys = []string{"also_dates", "days_of_month", "calendar", "calendar_days", "spread"}
	namedEndKeys    = []string{
		"namespace", "timestamp", "partitioner", "compression", "oauthbearer", "options",
		"url", "url_ref", "method", "headers", "header_refs", "send_properties", "signing_secret_ref", "oauth2", "timeout",
		"max_in_flight", "max_retry_after", "response", "confirm_on", "refuse_on", "throttle_on", "hold_if_all_refused",
	}
)

// NamedKeys returns the keys of a config's JSON that its type names for the digest, sorted.
func NamedKeys(config []byte) (keys []string) {
	var (
		top    Object
		blocks struct {
			Source, Target Object
			Windows        []Object `json:"time_windows"`
		}
	)
	// What is not an object has no keys.
	_ = json.Unmarshal(config, &top)
	_ = json.Unmarshal(config, &blocks)
	add := func(block Object, prefix string, named []string) {
		for _, m := range block {
			if slices.Contains(named, m.Key) {
				keys = append(keys, prefix+m.Key)
			}
		}
	}
	add(top, "", namedTopKeys)
	add(blocks.Source, "source.", namedEndKeys)
	add(blocks.Target, "target.", namedEndKeys)
	for _, window := range blocks.Windows {
		add(window, "time_windows.", namedWindowKeys)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
