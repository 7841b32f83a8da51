package workflows

import (
	"slices"
	"time"
)

// AbandonedLane is a lane whose worker went silent. It may have left a lock at its broker, which later lanes must break.
type AbandonedLane struct {
	ID string    `json:"id"`
	At time.Time `json:"at"`
}

const (
	// abandonedFor outlasts a broker's lock.
	abandonedFor = 2 * time.Minute
	// maxAbandoned keeps a lane's input small while no worker takes any lane.
	maxAbandoned = 128
)

func (c *Carried) abandon(id string, now time.Time) {
	c.Abandoned = append(c.Abandoned, AbandonedLane{ID: id, At: now})
	c.Abandoned = c.Abandoned[max(len(c.Abandoned)-maxAbandoned, 0):]
}

// abandonedIDs also forgets the lanes whose locks have lapsed.
func (c *Carried) abandonedIDs(now time.Time) (ids []string) {
	c.Abandoned = slices.DeleteFunc(c.Abandoned, func(l AbandonedLane) bool { return now.Sub(l.At) > abandonedFor })
	for _, l := range c.Abandoned {
		ids = append(ids, l.ID)
	}
	return ids
}
