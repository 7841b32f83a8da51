// Package localhours finds the hours in which a message may leave, by the zone that it names.
package localhours

import (
	"regexp"
	"strings"
	"sync"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// Zones is safe for concurrent use.
type Zones struct {
	hours    *config.LocalHours
	field    lookup.Set
	fallback *window.Schedule

	mu sync.Mutex
	// byName has nil for a name that is no zone's.
	byName map[string]*window.Schedule
}

// mostNames is well above the number of zones. It bounds the memory that unknown names can take.
const mostNames = 4096

// isZoneLike keeps a message's text from being tried as the path of a file.
var isZoneLike = regexp.MustCompile(`^[A-Z][\w+-]{1,30}(/[A-Z][\w+-]{1,30}){0,2}$`).MatchString

// New returns nil if hours is.
func New(hours *config.LocalHours) (*Zones, error) {
	if hours == nil {
		return nil, nil
	}
	field, err := lookup.NewSet(hours.ZoneField)
	if err != nil {
		return nil, err
	}
	if err := config.CheckZone(hours.Fallback); err != nil {
		return nil, err
	}
	return &Zones{hours: hours, field: field, fallback: hours.In(hours.Fallback), byName: make(map[string]*window.Schedule)}, nil
}

// Of returns a message's hours, and whether those are in a zone that it names.
func (z *Zones) Of(m *broker.Message) (hours *window.Schedule, isOwn bool) {
	return z.In(strings.TrimSpace(z.field.Of(m)[z.hours.ZoneField]))
}

// In returns the hours in a zone, or else in the fallback.
func (z *Zones) In(name string) (hours *window.Schedule, isKnown bool) {
	z.mu.Lock()
	defer z.mu.Unlock()
	hours, seen := z.byName[name]
	if !seen && isZoneLike(name) {
		if len(z.byName) == mostNames {
			clear(z.byName)
		}
		hours = z.hours.In(name)
		z.byName[strings.Clone(name)] = hours
	}
	if hours == nil {
		return z.fallback, false
	}
	return hours, true
}
